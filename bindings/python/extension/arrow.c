// A table as an Arrow C stream of one batch, for pandas, polars and pyarrow. The columns are flat: a related row
// becomes its name, a stack its folded text and its leaf, and each key of the fields a column of its own.
#include "extension/profile.h"

#include "base/map.h"

// ---- The structures that Arrow's C data interface asks each producer to declare

struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

enum { ARROW_NULLABLE = 2, INLINE_TEXT = 12 };

// Rows with the same text share its bytes.
typedef struct {
    int32_t size;
    union {
        char text[INLINE_TEXT];
        struct {
            char prefix[4];
            int32_t buffer, offset;
        };
    };
} text_view;

// ---- Columns

typedef struct {
    char *name;
    cp_value_type type;
    uint8_t *valid;
    void *values;
    cp_bytes texts;
    cp_map views; // a text's identity -> 1 + the first row that has it
    int64_t present, text_size;
    const void *buffers[4];
} column;

// Shared by the stream and by every schema and array that came from it, which any thread may release.
typedef struct {
    atomic_size_t users;
    size_t rows;
    CP_ARRAY(column) columns;
    bool failed, taken;
} batch;

static void batch_free(batch *self) {
    for (column *at = self->columns.items; at < self->columns.items + self->columns.count; at++) {
        free(at->name);
        free(at->valid);
        free(at->values);
        cp_bytes_free(&at->texts);
        cp_map_free(&at->views);
    }
    free(self->columns.items);
    free(self);
}

static void batch_release(batch *self) {
    if (--self->users == 0) batch_free(self);
}

static void add_column(batch *self, const char *prefix, const char *name, cp_value_type type) {
    column made = {.type = type,
                   .valid = calloc(self->rows / 8 + 1, 1),
                   .values = calloc(self->rows + 1, type == CP_VALUE_TEXT ? sizeof(text_view) : sizeof(int64_t))};
    if (asprintf(&made.name, "%s%s", prefix, name) < 0) made.name = NULL;
    if (made.name && made.valid && made.values && CP_PUSH(&self->columns, made)) return;
    self->failed = true;
    free(made.name);
    free(made.valid);
    free(made.values);
}

static void set_bit(uint8_t *bits, size_t row) { bits[row / 8] |= (uint8_t)(1 << row % 8); }

// If an earlier row had a text of that identity, this row gets it too.
static bool repeat_text(column *to, size_t row, uint64_t identity) {
    uint64_t first = cp_map_get(&to->views, identity);
    if (first) ((text_view *)to->values)[row] = ((text_view *)to->values)[first - 1];
    return first != 0;
}

// `identity` is 0 for a text that is not worth remembering.
static void put_text(column *to, size_t row, cp_text text, uint64_t identity) {
    text_view *view = (text_view *)to->values + row;
    view->size = (int32_t)text.size;
    if (!text.data) return;
    if (text.size <= INLINE_TEXT) return (void)memcpy(view->text, text.data, text.size);
    if (identity && repeat_text(to, row, identity)) return;
    memcpy(view->prefix, text.data, sizeof view->prefix);
    view->offset = (int32_t)to->texts.size;
    to->texts.failed |= to->texts.size + text.size > INT32_MAX;
    cp_bytes_add(&to->texts, text.data, text.size);
    if (identity) cp_map_put(&to->views, identity, row + 1);
}

static void set_present(column *to, size_t row) {
    to->present += !(to->valid[row / 8] >> row % 8 & 1);
    set_bit(to->valid, row);
}

// Returns the next column.
static column *put(column *to, size_t row, cp_value value) {
    if (value.type == CP_VALUE_NONE) return to + 1;
    set_present(to, row);
    if (value.type == CP_VALUE_TEXT)
        put_text(to, row, value.text, (uintptr_t)value.text.data);
    else if (value.type != CP_VALUE_BOOL)
        ((int64_t *)to->values)[row] = value.integer; // the bits of an id or a double too
    else if (value.boolean)
        set_bit(to->values, row);
    return to + 1;
}

static cp_value integer(uint64_t value) { return (cp_value){CP_VALUE_INTEGER, .integer = (int64_t)value}; }
static cp_value string(const cprof_profile *profile, cp_string text) {
    return (cp_value){CP_VALUE_TEXT, .text = cp_profile_text(profile, text)};
}

// ---- Stacks

static void put_folded(const cprof_profile *profile, column *to, size_t row, uint32_t stack) {
    set_present(to, row);
    if (repeat_text(to, row, stack)) return;
    size_t depth = profile->stacks.items[stack].depth;
    uint32_t *frames = calloc(depth, sizeof *frames);
    cp_bytes text = {.failed = !frames};
    if (frames) cp_stack_frames(profile, stack, frames);
    for (size_t i = 0; frames && i < depth; i++)
        cp_bytes_printf(&text, "%s%s", i ? ";" : "",
                        cp_profile_string(profile, cp_frame_function(profile, frames[i])->name));
    to->texts.failed |= text.failed;
    if (text.size && !text.failed) put_text(to, row, cp_bytes_view(&text), 0), cp_map_put(&to->views, stack, row + 1);
    cp_bytes_free(&text);
    free(frames);
}

static column *put_stack(const cprof_profile *profile, column *to, size_t row, cp_value value) {
    if (value.type == CP_VALUE_NONE || !value.index) return to + 4;
    uint32_t leaf = profile->stacks.items[value.index].frame;
    put_folded(profile, to++, row, value.index);
    to = put(to, row, string(profile, cp_frame_function(profile, leaf)->name));
    to = put(to, row, string(profile, cp_frame_function(profile, leaf)->file));
    return put(to, row, integer(profile->frames.items[leaf].line));
}

// ---- Related rows

static column *put_related(const cprof_profile *profile, column *to, size_t row, cp_sequence target, cp_value value) {
    if (value.type == CP_VALUE_NONE) return to + (target == CP_THREADS ? 3 : 1);
    if (target == CP_PAGES) return put(to, row, string(profile, profile->pages.items[value.index].name));
    if (target == CP_PROCESSES) return put(to, row, string(profile, profile->processes.items[value.index].name));
    const cp_profile_thread *thread = &profile->threads.items[value.index];
    to = put(to, row, string(profile, thread->name));
    to = put(to, row, integer(thread->tid));
    return put(to, row, integer(profile->processes.items[thread->process].pid));
}

// ---- Fields

// Numbers of both kinds under one key become doubles, and any other mixture becomes text.
static cp_value_type common_type(cp_value_type a, cp_value_type b) {
    if (a == CP_VALUE_NONE || a == b) return b;
    bool numbers = (a == CP_VALUE_INTEGER || a == CP_VALUE_REAL) && (b == CP_VALUE_INTEGER || b == CP_VALUE_REAL);
    return numbers ? CP_VALUE_REAL : CP_VALUE_TEXT;
}

static void put_converted(column *to, size_t row, cp_value value) {
    if (value.type == to->type) return (void)put(to, row, value);
    if (to->type == CP_VALUE_REAL) return (void)put(to, row, (cp_value){CP_VALUE_REAL, .real = (double)value.integer});
    char text[32];
    if (value.type == CP_VALUE_INTEGER) snprintf(text, sizeof text, "%lld", (long long)value.integer);
    if (value.type == CP_VALUE_REAL) snprintf(text, sizeof text, "%.15g", value.real);
    set_present(to, row);
    put_text(to, row, cp_text_of(value.type != CP_VALUE_BOOL ? text : value.boolean ? "True" : "False"), 0);
}

static cp_value fields_at(const cp_table *table, size_t row, size_t position) {
    cp_value values[CP_MAX_COLUMNS];
    cp_table_row(table, row, values);
    return values[position].type == CP_VALUE_FIELDS ? values[position] : (cp_value){CP_VALUE_NONE, .fields = {0}};
}

static void add_fields(batch *self, const cp_table *table, size_t position) {
    const cprof_profile *profile = table->profile;
    struct {
        cp_value_type type;
        uint32_t column;
    } *keys = calloc(profile->strings.count, sizeof *keys);
    self->failed |= !keys;
    for (size_t row = 0; keys && row < self->rows; row++) {
        cp_value value = fields_at(table, row, position);
        for (const cp_profile_field *field = value.fields.items; value.fields.count--; field++)
            keys[field->key].type = common_type(keys[field->key].type, cp_field_value(profile, field).type);
    }
    for (cp_string key = 0; !self->failed && key < profile->strings.count; key++) {
        keys[key].column = (uint32_t)self->columns.count;
        if (keys[key].type) add_column(self, "fields.", cp_profile_string(profile, key), keys[key].type);
    }
    for (size_t row = 0; !self->failed && self->columns.items && row < self->rows; row++) {
        cp_value value = fields_at(table, row, position);
        for (const cp_profile_field *field = value.fields.items; value.fields.count--; field++)
            put_converted(&self->columns.items[keys[field->key].column], row, cp_field_value(profile, field));
    }
    free(keys);
}

// ---- The batch

static void declare(batch *self, const cp_column *from) {
    bool is_row = from->type == CP_VALUE_ROW;
    if (from->type == CP_VALUE_FIELDS) return;
    add_column(self, "", from->name,
               is_row || from->type == CP_VALUE_STACK ? CP_VALUE_TEXT
               : from->type == CP_VALUE_ROWS          ? CP_VALUE_INTEGER
                                                      : from->type);
    if (is_row && from->target == CP_THREADS) {
        add_column(self, "", "tid", CP_VALUE_INTEGER);
        add_column(self, "", "pid", CP_VALUE_INTEGER);
    } else if (from->type == CP_VALUE_STACK) {
        add_column(self, "", "function", CP_VALUE_TEXT);
        add_column(self, "", "file", CP_VALUE_TEXT);
        add_column(self, "", "line", CP_VALUE_INTEGER);
    }
}

static void fill_row(batch *self, const cp_table *table, size_t row) {
    cp_value values[CP_MAX_COLUMNS];
    cp_table_row(table, row, values);
    column *to = self->columns.items;
    for (size_t i = 0; to && i < table->column_count; i++) {
        const cp_column *from = &table->columns[i];
        if (from->type == CP_VALUE_ROW)
            to = put_related(table->profile, to, row, from->target, values[i]);
        else if (from->type == CP_VALUE_STACK)
            to = put_stack(table->profile, to, row, values[i]);
        else if (from->type != CP_VALUE_FIELDS)
            to = put(to, row, values[i].type == CP_VALUE_ROWS ? integer(values[i].rows.count) : values[i]);
    }
}

static bool fill(batch *self, const cp_table *table) {
    for (size_t i = 0; i < table->column_count; i++) declare(self, &table->columns[i]);
    for (size_t row = 0; !self->failed && row < self->rows; row++) fill_row(self, table, row);
    for (size_t i = 0; !self->failed && i < table->column_count; i++)
        if (table->columns[i].type == CP_VALUE_FIELDS) add_fields(self, table, i);
    for (column *at = self->columns.items; at < self->columns.items + self->columns.count; at++) {
        self->failed |= at->texts.failed;
        at->text_size = (int64_t)at->texts.size;
        const void *buffers[] = {at->valid, at->values, at->texts.size ? at->texts.data : at->values, &at->text_size};
        memcpy(at->buffers, buffers, sizeof buffers);
    }
    return !self->failed;
}

// ---- Handing it over. A consumer may move a child out of its parent, so each has its own share of the batch.

#define DEFINE_RELEASE(function, type)                                                                                 \
    static void function(struct type *node) {                                                                          \
        for (int64_t i = 0; i < node->n_children; i++)                                                                 \
            if (node->children[i]->release) node->children[i]->release(node->children[i]);                             \
        free(node->children);                                                                                          \
        batch_release(node->private_data);                                                                             \
        node->release = NULL;                                                                                          \
    }
DEFINE_RELEASE(release_schema, ArrowSchema)
DEFINE_RELEASE(release_array, ArrowArray)

// One block: a pointer for each column, then what each points to.
static void *share_children(batch *self, size_t child_size) {
    size_t count = self->columns.count;
    char **children = calloc(count + 1, sizeof(void *) + child_size);
    for (size_t i = 0; children && i < count; i++) children[i] = (char *)(children + count) + i * child_size;
    if (children) self->users += count + 1;
    return children;
}

static const char *format_of(cp_value_type type) {
    if (type == CP_VALUE_TEXT) return "vu";
    if (type == CP_VALUE_BOOL) return "b";
    if (type == CP_VALUE_ID) return "L";
    return type == CP_VALUE_REAL || type == CP_VALUE_SHARE ? "g" : "l";
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema) {
    batch *self = stream->private_data;
    struct ArrowSchema **children = share_children(self, sizeof *schema);
    if (!children) return ENOMEM;
    *schema =
        (struct ArrowSchema){"+s", "", NULL, 0, (int64_t)self->columns.count, children, NULL, release_schema, self};
    for (size_t i = 0; i < self->columns.count; i++)
        *children[i] = (struct ArrowSchema){format_of(self->columns.items[i].type), self->columns.items[i].name,
                                            .flags = ARROW_NULLABLE, .release = release_schema, .private_data = self};
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *array) {
    static const void *no_nulls[1];
    batch *self = stream->private_data;
    *array = (struct ArrowArray){0};
    if (self->taken) return 0;
    struct ArrowArray **children = share_children(self, sizeof *array);
    if (!children) return ENOMEM;
    int64_t rows = (int64_t)self->rows;
    *array =
        (struct ArrowArray){rows, 0, 0, 1, (int64_t)self->columns.count, no_nulls, children, NULL, release_array, self};
    for (size_t i = 0; i < self->columns.count; i++) {
        column *from = &self->columns.items[i];
        *children[i] = (struct ArrowArray){rows,
                                           rows - from->present,
                                           .n_buffers = from->type == CP_VALUE_TEXT ? 4 : 2,
                                           .buffers = from->buffers,
                                           .release = release_array,
                                           .private_data = self};
    }
    self->taken = true;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream UNUSED) { return "out of memory"; }

static void release_stream(struct ArrowArrayStream *stream) {
    batch_release(stream->private_data);
    stream->release = NULL;
}

#define CAPSULE_NAME "arrow_array_stream"

static void destroy_capsule(PyObject *capsule) {
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (stream->release) stream->release(stream);
    free(stream);
}

PyObject *arrow_stream(const cp_table *table) {
    batch *self = calloc(1, sizeof *self);
    if (!self) return PyErr_NoMemory();
    *self = (batch){.users = 1, .rows = table->row_count};
    bool filled;
    WITHOUT_GIL(filled, fill(self, table));
    struct ArrowArrayStream *stream = filled ? malloc(sizeof *stream) : NULL;
    if (stream) *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, self};
    PyObject *capsule = stream ? PyCapsule_New(stream, CAPSULE_NAME, destroy_capsule) : PyErr_NoMemory();
    if (capsule) return capsule; // NOLINT(clang-analyzer-unix.Malloc): the capsule owns both
    free(stream);
    batch_free(self);
    return NULL;
}
