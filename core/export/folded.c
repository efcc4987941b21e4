// Folded stacks: "root;caller;leaf MICROSECONDS", one sorted line for each distinct stack.
#include "base/json.h"
#include "export/call_tree.h"

static void write_lines(cp_exporter *exporter, const cp_call_tree *tree) {
    size_t *size_at_depth;
    if (!CP_SCRATCH(exporter, size_at_depth, tree->max_depth + 1)) return;
    cp_bytes path = {0};
    cp_rounding rounding = cp_rounding_to(CP_MICROSECOND);
    for (uint32_t at = 0; (at = cp_call_tree_next(tree, at, true));) {
        const cp_call_node *node = &tree->nodes.items[at];
        cp_text label = cp_label_text(tree, node->label);
        path.size = size_at_depth[node->depth - 1];
        if (node->parent) cp_bytes_add(&path, ";", 1);
        cp_bytes_add(&path, label.data, label.size);
        size_at_depth[node->depth] = path.size;
        uint64_t microseconds = cp_round(&rounding, node->self);
        if (!microseconds || !path.data) continue;
        cp_bytes_add(exporter->out, path.data, path.size);
        cp_json_int(exporter->out, " ", (int64_t)microseconds);
        cp_bytes_add(exporter->out, "\n", 1);
        cp_writer_drain(exporter->writer);
    }
    cp_allocated(exporter, !path.failed);
    cp_bytes_free(&path);
}

cprof_status cp_write_folded(cp_exporter *exporter) {
    cp_call_tree tree;
    if (cp_call_tree_weigh(exporter, &tree, cp_spell_plainly, exporter->by_thread)) write_lines(exporter, &tree);
    cp_call_tree_free(&tree);
    return CPROF_OK;
}
