// A profile's stacks as a tree of functions, and what a set of stack weights adds up to.

const KINDS = ["python", "lua", "native", "other"];

/** A tree in which node 0 is the root and every node comes after its parent. */
class Tree {
  /** @param {ArrayLike<number>} parent */
  constructor(parent) {
    this.parent = parent;
    this.size = parent.length;
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    this.depth = new Int32Array(this.size);
    for (let node = this.size - 1; node > 0; node--) {
      this.nextSibling[node] = this.firstChild[parent[node]];
      this.firstChild[parent[node]] = node;
    }
    for (let node = 1; node < this.size; node++) this.depth[node] = this.depth[parent[node]] + 1;
  }

  /** @returns {number[]} */
  children(node) {
    const found = [];
    for (let child = this.firstChild[node]; child; child = this.nextSibling[child]) found.push(child);
    return found;
  }

  /** Each node's weight with all that is under it. @param {Float64Array} self */
  totals(self) {
    const total = self.slice();
    for (let node = this.size - 1; node > 0; node--) total[this.parent[node]] += total[node];
    return total;
  }

  /** Flags the nodes with no ancestor of the same key, so that recursion is counted once. */
  outermost(keys, keyCount) {
    const flags = new Uint8Array(this.size);
    const active = new Int32Array(keyCount);
    for (let node = this.firstChild[0]; node;) {
      flags[node] = active[keys[node]]++ === 0;
      let next = this.firstChild[node];
      for (; !next && node; node = this.parent[node]) {
        active[keys[node]]--;
        next = this.nextSibling[node];
      }
      node = next;
    }
    return flags;
  }
}

/** Numbers things by a key, in the order in which they are first seen. */
class Interner {
  items = [];
  numbers = new Map();

  number(key, make) {
    let number = this.numbers.get(key);
    if (number === undefined) this.numbers.set(key, (number = this.items.push(make(this.items.length)) - 1));
    return number;
  }
}

class Calls {
  /** @param {{stacks: object, frames: object, functions: Array}} data */
  constructor({ stacks, frames, functions }) {
    this.functions = functions.map(([name, file, line, number, own], id) => {
      const kind = KINDS[number];
      const isScript = kind === "python" || kind === "lua";
      return { id, name, file, line, kind, isScript, isOwn: isScript && Boolean(own) };
    });
    this.stacks = new Tree(Int32Array.from(stacks.back, (back, stack) => stack - back));
    this.functionOfStack = Int32Array.from(stacks.frame, (frame) => frames.function[frame]);
    this.#findLines(stacks.frame, frames);
    this.findNodes(true);
  }

  /** Without `allNative`, a script's native code is one frame: the function that it called. */
  findNodes(allNative) {
    const nodes = new Interner();
    const functionOfNode = [0];
    const isNative = (id) => this.functions[id].kind === "native";
    nodes.number(-1, () => 0);
    this.nodeOfStack = new Int32Array(this.stacks.size);
    for (let stack = 1; stack < this.stacks.size; stack++) {
      const parent = this.nodeOfStack[this.stacks.parent[stack]];
      const id = this.functionOfStack[stack];
      const inner = this.lineOfStack[stack] && isNative(id) && isNative(functionOfNode[parent]);
      const node = inner && !allNative ? parent : nodes.number(parent * this.functions.length + id, () => parent);
      this.nodeOfStack[stack] = node;
      functionOfNode[node] ??= id;
    }
    this.nodes = new Tree(nodes.items);
    this.functionOfNode = functionOfNode;
    this.outermostCall = this.nodes.outermost(functionOfNode, this.functions.length);
  }

  // A stack's line is its last script frame's, so native time goes to the line that called it. Line 0 is none.
  #findLines(frameOfStack, frames) {
    const lines = new Interner();
    lines.number(-1, () => null);
    const lineOfFrame = frames.line.map((line, frame) => {
      const owner = this.functions[frames.function[frame]];
      return owner.isScript ? lines.number(frame, (id) => ({ id, owner, file: owner.file, line })) : 0;
    });
    this.lines = lines.items;
    this.lineOfStack = new Int32Array(this.stacks.size);
    this.ownLineOfStack = new Int32Array(this.stacks.size); // the last in the user's own code
    for (let stack = 1; stack < this.stacks.size; stack++) {
      const [line, parent] = [lineOfFrame[frameOfStack[stack]], this.stacks.parent[stack]];
      this.lineOfStack[stack] = line || this.lineOfStack[parent];
      this.ownLineOfStack[stack] = this.lines[line]?.owner.isOwn ? line : this.ownLineOfStack[parent];
    }
    this.outermostLine = this.stacks.outermost(this.lineOfStack, this.lines.length);
  }

  functionAt(node) {
    return this.functions[this.functionOfNode[node]];
  }

  /** The functions of a stack, innermost first. */
  trace(stack) {
    const found = [];
    for (; stack; stack = this.stacks.parent[stack]) found.push(this.functions[this.functionOfStack[stack]]);
    return found;
  }

  /** Self and total time by node, function and line. @param {Float64Array} weights by stack */
  summarize(weights) {
    const sums = (size) => ({ self: new Float64Array(size), total: new Float64Array(size) });
    const [nodes, functions, lines] = [this.nodes.size, this.functions.length, this.lines.length].map(sums);
    const charged = new Float64Array(this.lines.length);
    const under = this.stacks.totals(weights);
    for (let stack = 1; stack < weights.length; stack++) {
      nodes.self[this.nodeOfStack[stack]] += weights[stack];
      lines.self[this.lineOfStack[stack]] += weights[stack];
      charged[this.ownLineOfStack[stack] || this.lineOfStack[stack]] += weights[stack];
      if (this.outermostLine[stack]) lines.total[this.lineOfStack[stack]] += under[stack];
    }
    nodes.total = this.nodes.totals(nodes.self);
    for (let node = 1; node < this.nodes.size; node++) {
      functions.self[this.functionOfNode[node]] += nodes.self[node];
      if (this.outermostCall[node]) functions.total[this.functionOfNode[node]] += nodes.total[node];
    }
    charged[0] = 0;
    const hottestLine = this.lines[charged.reduce((best, time, line) => (time > charged[best] ? line : best), 0)];
    return { nodes, functions, lines, hottestLine, total: nodes.total[0] };
  }

  /** The time spent under any of the flagged functions. */
  timeUnder(flags, summary) {
    const covered = new Uint8Array(this.nodes.size);
    let time = 0;
    for (let node = 1; node < covered.length; node++) {
      covered[node] = covered[this.nodes.parent[node]] | flags[this.functionOfNode[node]];
      if (covered[node]) time += summary.nodes.self[node];
    }
    return time;
  }

  /** For each node, the time that the same path of calls took in `other`. Edits move lines, so those are ignored. */
  timesIn(other, otherSummary) {
    const names = new Interner();
    const paths = new Interner();
    const nameCount = this.functions.length + other.functions.length;
    paths.number(-1, () => 0);
    const pathsOf = (calls) => {
      const nameOf = calls.functions.map((f) => names.number(`${f.kind}/${baseName(f.file)}/${f.name}`, () => 0));
      const path = new Int32Array(calls.nodes.size);
      for (let node = 1; node < path.length; node++)
        path[node] = paths.number(
          path[calls.nodes.parent[node]] * nameCount + nameOf[calls.functionOfNode[node]],
          () => 0,
        );
      return path;
    };
    pathsOf(other).forEach((path, node) => (paths.items[path] += otherSummary.nodes.total[node]));
    return Float64Array.from(pathsOf(this), (path) => paths.items[path]);
  }
}
