// The interpreter links and unlinks frames with plain stores, in whatever order its compiler chose, and greenlets swap
// the C stack under it. So every link is checked against what else is known of the stack. Where the innermost call of
// the interpreter is only half made, the sample goes to its caller.
#include "frames.h"

#include "code.h"
#include "collector.h"

enum { MAX_GENERATORS = 1 << 10, MAX_DEPTH = 1 << 21 }; // beyond these, links are taken to form a cycle
enum { UNLINKED_CHUNKS = 3 };

// What stays the same from one try to the next.
typedef struct {
    size_t depth; // of the walk before these frames
    cp_py_loop_state loop;
} origin;

typedef struct {
    cp_walk *walk;
    const cp_py_loop_state *loop;
    cp_py_collection collection; // under way on this thread, until its frame has been added
    cp_script_frame held;        // the last frame seen, whose anchor may be yet to come
    uintptr_t held_address;
} builder;

static builder begin(cp_walk *walk, uintptr_t state, const origin *from) {
    *cp_walk_depth(walk) = from->depth;
    return (builder){walk, &from->loop, cp_py_collection_of(state)};
}

static inline bool release(builder *stack, uintptr_t anchor) {
    if (!stack->held.data[0]) return true;
    stack->held.anchor = anchor;
    bool more = cp_walk_add(stack->walk, stack->held);
    stack->held.data[0] = 0;
    if (stack->held_address == stack->loop->frame) cp_py_add_ancestry(stack->walk, stack->loop->task, anchor);
    return more;
}

// Comes before each frame, and with 0 after the last.
static inline void reach(builder *stack, uintptr_t address) {
    if (!stack->collection.anchor || address != stack->collection.frame) return;
    release(stack, 0);
    cp_walk_add(stack->walk, cp_py_invent(CP_PY_COLLECTOR, stack->collection.anchor));
    stack->collection.anchor = 0;
}

static inline bool hold(builder *stack, uintptr_t address, const frame_view *frame) {
    if (frame->code < CP_MEMORY_PAGE || !release(stack, 0)) return false;
    stack->held.data[0] = frame->code, stack->held.data[1] = frame->instruction;
    stack->held_address = address;
    return true;
}

static inline bool read_frame(cp_memory *memory, uintptr_t address, bool may_be_stale, frame_view *view) {
    raw_frame frame;
    if (!(may_be_stale ? cp_read_fresh(memory, address, &frame, FRAME_HEAD_SIZE)
                       : cp_read(memory, address, &frame, FRAME_HEAD_SIZE)))
        return false;
    *view = view_frame(&frame);
    return true;
}

#if HAS_CFRAMES
// The interpreter links its cframe before it fills it in.
static bool is_entering(const cp_walk *walk) {
    enum { PROLOGUE_SIZE = 512 };
    return walk->registers && walk->registers->pc - (uintptr_t)_PyEval_EvalFrameDefault < PROLOGUE_SIZE;
}
#endif

#if HAS_DATA_STACK

// The part of the thread's data stack where the next frame may be: from `chunk` up to `top`, and older chunks.
typedef struct {
    uintptr_t chunk, top;
} data_stack;

static uintptr_t saved_top(cp_memory *memory, uintptr_t chunk) {
    return chunk + offsetof(_PyStackChunk, data) + FIELD(memory, chunk, _PyStackChunk, top) * sizeof(void *);
}

static data_stack whole_data_stack(cp_memory *memory, uintptr_t state) {
    data_stack data = {POINTER(memory, state, PyThreadState, datastack_chunk),
                       POINTER(memory, state, PyThreadState, datastack_top)};
    if (!data.chunk) return (data_stack){0};
    if (data.top - data.chunk > FIELD(memory, data.chunk, _PyStackChunk, size)) // between two chunks
        data.top = saved_top(memory, data.chunk);
    return data;
}

// Chunks may be passed over, for frames that are being made or cleared are on the data stack but not linked.
static inline bool descend_to(cp_memory *memory, data_stack *data, uintptr_t frame, size_t max_chunks) {
    data_stack older = *data;
    for (size_t chunks = 0; frame < older.chunk || frame >= older.top; chunks++) {
        older.chunk = older.chunk && chunks < max_chunks ? POINTER(memory, older.chunk, _PyStackChunk, previous) : 0;
        if (!older.chunk) return false;
        older.top = saved_top(memory, older.chunk);
    }
    *data = (data_stack){older.chunk, frame};
    return true;
}

static bool on_c_stack(const cp_walk *walk, uintptr_t address) {
    return address >= walk->thread->stack_low && address < walk->thread->stack_high;
}

#if HAS_CFRAMES
// Whether `frame` is the first of that cframe. If so, moves on to the one before.
static bool leave_cframe(cp_memory *memory, uintptr_t *cframe, const frame_view *frame) {
    uintptr_t outer = POINTER(memory, *cframe, _PyCFrame, previous), expected;
    if (!cp_read(memory, outer + offsetof(_PyCFrame, current_frame), &expected, sizeof expected)) return false;
    if (frame->previous != expected) return false;
    *cframe = outer;
    return true;
}

// The frame that ends where the data stack does, or 0.
static uintptr_t top_frame(cp_memory *memory, data_stack data) {
    uintptr_t older = POINTER(memory, data.chunk, _PyStackChunk, previous);
    uintptr_t frame = data.chunk + offsetof(_PyStackChunk, data) + (older ? 0 : sizeof(void *));
    if (frame == data.top && older) return top_frame(memory, (data_stack){older, saved_top(memory, older)});
    for (size_t size; frame < data.top && (size = frame_size(memory, frame)); frame += size)
        if (frame + size == data.top) return frame;
    return 0;
}

// Finds who called `leaf` without its link: the frame below it on the data stack, or a generator that this one runs.
static uintptr_t infer_caller(cp_memory *memory, uintptr_t state, data_stack below, uintptr_t leaf) {
    uintptr_t stacked = top_frame(memory, below), item = POINTER(memory, state, PyThreadState, exc_info);
    size_t to_frame = offsetof(PyGenObject, gi_iframe) - offsetof(PyGenObject, gi_exc_state);
    if (item + to_frame == leaf) item = POINTER(memory, item, _PyErr_StackItem, previous_item);
    if (!POINTER(memory, item, _PyErr_StackItem, previous_item)) return stacked;
    uintptr_t generator = item + to_frame, address = generator;
    frame_view frame;
    for (int left = MAX_GENERATORS; left-- && address != stacked; address = frame.previous)
        if (!read_frame(memory, address, false, &frame) || !(frame.of_generator || frame.hidden)) break;
    return address == stacked ? generator : stacked;
}

static bool is_unstarted(const frame_view *frame) {
    return frame->instruction + sizeof(_Py_CODEUNIT) == frame->code + CODE_SIZE;
}

// Compilers make a frame current some instructions before they link it to its caller, and unlink a generator early.
// False if the caller cannot be told.
static bool mend_leaf(cp_memory *memory, uintptr_t state, data_stack below, uintptr_t cframe, uintptr_t leaf,
                      frame_view *frame) {
    if (frame->entry || (frame->of_generator ? frame->previous != 0 : !is_unstarted(frame))) return true;
    uintptr_t caller = infer_caller(memory, state, below, leaf);
    frame_view other;
    // A caller that has not started is running as a copy, which only the link can find. It must begin this cframe.
    if (!HAS_ENTRY_FRAMES && caller && read_frame(memory, caller, false, &other) && is_unstarted(&other))
        return read_frame(memory, frame->previous, true, &other) && other.entry &&
               leave_cframe(memory, &cframe, &other);
    bool called_from_c = HAS_ENTRY_FRAMES && caller == POINTER(memory, POINTER(memory, cframe, _PyCFrame, previous),
                                                               _PyCFrame, current_frame);
    if (!called_from_c) frame->previous = caller;
    return true;
}
#endif

// In 3.11 the first frame of a call of the interpreter is its caller's, so a frame evaluator may run a copy on the
// heap. A cframe that is not yet filled in may point to one that has ended, and so has saved its stack pointer.
static bool is_copy(const cp_walk *walk, uintptr_t address, const frame_view *frame, bool innermost) {
#if HAS_ENTRY_FRAMES
    (void)walk, (void)address, (void)frame, (void)innermost;
    return false;
#else
    return frame->entry && (!innermost || !is_entering(walk) || FIELD(walk->memory, address, raw_frame, stacktop) < 0);
#endif
}

// `cframe` is 0 in the versions that have none.
static bool follow(builder stack, uintptr_t state, uintptr_t address, uintptr_t cframe) {
    cp_memory *memory = stack.walk->memory;
    data_stack data = whole_data_stack(memory, state);
    int doubts = 2; // stale links are near the leaf, and may lead to pages that have been unmapped
    bool rooted = true;
    size_t copies = 0;
    frame_view frame;
    for (size_t depth = 0; address; address = frame.previous, depth++) {
        bool stacked = descend_to(memory, &data, address, UNLINKED_CHUNKS);
        bool may_be_stale = !stacked && !on_c_stack(stack.walk, address) && doubts-- > 0;
        if (depth > MAX_DEPTH || !read_frame(memory, address, may_be_stale, &frame)) return false;
#if HAS_CFRAMES
        if (!depth && (stacked || frame.of_generator) && !mend_leaf(memory, state, data, cframe, address, &frame))
            return false;
#endif
        reach(&stack, address);
        if (!stacked && !frame.of_generator && !(HAS_ENTRY_FRAMES && frame.entry)) {
            if (is_copy(stack.walk, address, &frame, !stack.held_address))
                copies++; // each leaves its original on the data stack, unlinked
            else if (!depth)
                frame.hidden = true; // popped, and about to be unlinked
            else if (!copies || !descend_to(memory, &data, address, UNLINKED_CHUNKS + copies))
                return false;
        }
        if (!frame.hidden && !hold(&stack, address, &frame)) return false;
        uintptr_t anchor = HAS_ENTRY_FRAMES ? address : cframe;
#if HAS_CFRAMES
        // In 3.11, throw() links a generator that still has the flag from its last run.
        rooted = frame.entry && leave_cframe(memory, &cframe, &frame);
        if (frame.entry && !rooted && !frame.of_generator) return false;
#else
        rooted = frame.entry;
#endif
        if (rooted && !release(&stack, anchor)) return false;
    }
    reach(&stack, 0);
    return rooted;
}

#if HAS_CFRAMES
static bool follow_cframe(cp_walk *walk, uintptr_t state, const origin *from, uintptr_t cframe) {
    uintptr_t leaf = POINTER(walk->memory, cframe, _PyCFrame, current_frame);
    return leaf && follow(begin(walk, state, from), state, leaf, cframe);
}
#endif

bool cp_py_walk_frames(cp_walk *walk, uintptr_t state, cp_py_loop_state loop) {
    cp_memory *memory = walk->memory;
    const origin *from = &(origin){*cp_walk_depth(walk), loop};
#if HAS_CFRAMES
    uintptr_t cframe = POINTER(memory, state, PyThreadState, cframe);
    uintptr_t leaf = POINTER(memory, cframe, _PyCFrame, current_frame);
    bool entering = is_entering(walk);
    if ((leaf || !entering) && follow(begin(walk, state, from), state, leaf, cframe)) return true;
    if (!entering) return false;
    // The link to the cframe before is still in a register, if it has not been stored yet.
    uintptr_t outer = UINTPTR_MAX;
    for (size_t i = 0; i <= CP_REGISTER_COUNT; i++) {
        uintptr_t value =
            i < CP_REGISTER_COUNT ? walk->registers->values[i] : POINTER(memory, cframe, _PyCFrame, previous);
        if (value > cframe && value < outer && on_c_stack(walk, value) && follow_cframe(walk, state, from, value))
            outer = value;
    }
    return follow_cframe(walk, state, from, outer);
#else
    return follow(begin(walk, state, from), state, innermost_frame(memory, state), 0);
#endif
}

#else

// Gives each frame a cframe, or with `choosy` only those in the interpreter's loop. Counts what is left over: cframes
// as more than zero, and frames as less.
static bool follow(builder stack, uintptr_t state, uintptr_t cframe, bool choosy, int *surplus) {
    cp_memory *memory = stack.walk->memory;
    uintptr_t root = state + offsetof(PyThreadState, root_cframe), leaf = innermost_frame(memory, state);
    frame_view frame = {0};
    *surplus = 0;
    for (uintptr_t address = leaf; address; address = frame.previous) {
        if (!read_frame(memory, address, false, &frame)) return false;
        reach(&stack, address);
        bool paired = !choosy || frame.entry;
        if (!paired && address == leaf) continue; // it has returned
        if (!hold(&stack, address, &frame)) return false;
        if (!paired) continue;
        if (!cframe || cframe == root) {
            --*surplus;
            continue;
        }
        if (!release(&stack, cframe)) return false;
        cframe = POINTER(memory, cframe, _PyCFrame, previous);
    }
    if (cframe && cframe != root) *surplus = 1;
    if (*surplus > 0 && frame.of_generator) return false; // current, but not yet linked to its caller
    reach(&stack, 0);
    return release(&stack, 0);
}

// A greenlet has a spare cframe at its root.
bool cp_py_walk_frames(cp_walk *walk, uintptr_t state, cp_py_loop_state loop) {
    uintptr_t cframe = POINTER(walk->memory, state, PyThreadState, cframe);
    const origin *from = &(origin){*cp_walk_depth(walk), loop};
    int surplus;
    if (!follow(begin(walk, state, from), state, cframe, false, &surplus)) return false;
    if (surplus < 0) return follow(begin(walk, state, from), state, cframe, true, &surplus);
    if (!surplus || !is_entering(walk)) return true;
    cframe = POINTER(walk->memory, cframe, _PyCFrame, previous);
    return follow(begin(walk, state, from), state, cframe, false, &surplus);
}

#endif
