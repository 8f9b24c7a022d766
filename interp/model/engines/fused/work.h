/* The arrays that one call works with, and where each layer's weights are. */
#include <stdlib.h>

#include "kernel.h"
#include "layers.h"

typedef struct {
    Norm before_attention, before_mlp;
    Linear q, k, v, o, expand, contract; /* q, k and v are the first head's */
    vec *queries, *keys, *values, *patterns, *mixed, *hidden, *slopes;
    Bias bias; /* the first head's */
} Layer;

/* Everything that one call works with. */
typedef struct {
    const Model *model;
    const float *weights;
    float *d_weights; /* NULL if there is no backward pass */
    count d_head;
    int keys_folded, values_folded; /* see `folded` */
    Span all, predicting;
    Layer *layers;
    Linear embed, hint, unembed;
    Norm final;
    vec *one_hot, *hint_one_hot, *stream, *logits;
    vec *mlp_output, *donor_values, *donor_pattern, *link_weights; /* for taps */
    vec *d_stream, *d_normed, *d_wide, *d_queries, *d_keys, *d_values, *d_pattern;
    void **blocks; /* all that it has allocated */
    count used;
    int status;
} Work;

enum { BLOCKS_PER_LAYER = 20, OTHER_BLOCKS = 20 };

/* Windows has no aligned_alloc, and what its own function gives must not be passed to free. */
#ifdef _WIN32
#include <malloc.h>
static void *new_vectors(count vectors) { return _aligned_malloc(sizeof(vec) * vectors, sizeof(vec)); }
static void free_vectors(void *block) { _aligned_free(block); }
#else
static void *new_vectors(count vectors) { return aligned_alloc(sizeof(vec), sizeof(vec) * vectors); }
static void free_vectors(void *block) { free(block); }
#endif

static vec *allocate(Work *work, count vectors) {
    void *block = new_vectors(vectors);
    if (!block) work->status = OUT_OF_MEMORY;
    return work->blocks[work->used++] = block;
}

static vec *activation(Work *work, count features) { return allocate(work, features * work->all.length); }

static const float *weight_at(const Work *work, count place) { return place < 0 ? NULL : work->weights + place; }

static float *gradient_at(const Work *work, count place) {
    return place < 0 || !work->d_weights ? NULL : work->d_weights + place;
}

static Linear linear_at(const Work *work, count weights, count bias, count inputs, count outputs) {
    return (Linear){weight_at(work, weights),
                    weight_at(work, bias),
                    gradient_at(work, weights),
                    gradient_at(work, bias),
                    inputs,
                    outputs,
                    0};
}

static Norm norm_at(Work *work, count gain, count shift) {
    count width = work->model->d_model;
    vec *out = activation(work, width);
    vec *unit = work->d_weights ? activation(work, width) : out; /* Only the backward pass reads it. */
    return (Norm){weight_at(work, gain), weight_at(work, shift), gradient_at(work, gain), gradient_at(work, shift),
                  width, work->model->epsilon, unit, activation(work, 1), out};
}

/* out += left @ right, for matrices of d_model by d_model. */
static void add_square_product(const Work *work, float *out, Scalars left, Scalars right) {
    count size = work->model->d_model, across = vectors_for(size), padded = across * LANES;
    float *packed = (float *)work->all.scratch, *result = (float *)work->all.more_scratch;
    memset(packed, 0, sizeof(float) * size * padded);
    for (count r = 0; r < size; r++)
        for (count c = 0; c < size; c++) packed[r * padded + c] = right.at[r * right.row_step + c * right.column_step];
    product((Product){work->all.more_scratch, left, work->all.scratch, across, size, size, across, 0, NULL});
    for (count r = 0; r < size; r++)
        for (count c = 0; c < size; c++) out[r * size + c] += result[r * padded + c];
}

/* A single head needs only W_Q W_K^T and W_V W_O. With those multiplied out once for the whole batch,
 * its keys and values are the normalised stream itself, which halves its work. */
static Linear folded(Work *work, Scalars left, Scalars right) {
    count size = work->model->d_model, vectors = vectors_for(2 * size * size);
    float *weights = (float *)allocate(work, vectors);
    if (work->status) return (Linear){0};
    memset(weights, 0, sizeof(vec) * vectors);
    add_square_product(work, weights, left, right);
    return (Linear){weights, NULL, weights + size * size, NULL, size, size, 0};
}

static Scalars square(const Work *work, const float *at) { return (Scalars){at, work->model->d_model, 1}; }

static void unfold_gradients(const Work *work, const Layer *layer, const LayerPlaces *at) {
    Scalars d_qk = square(work, layer->q.d_weights), d_ov = square(work, layer->o.d_weights);
    add_square_product(work, gradient_at(work, at->W_Q), d_qk, square(work, weight_at(work, at->W_K)));
    add_square_product(work, gradient_at(work, at->W_K), transposed(d_qk), square(work, weight_at(work, at->W_Q)));
    add_square_product(work, gradient_at(work, at->W_V), d_ov, transposed(square(work, weight_at(work, at->W_O))));
    add_square_product(work, gradient_at(work, at->W_O), transposed(square(work, weight_at(work, at->W_V))), d_ov);
}

static void set_up_layer(Work *work, Layer *layer, const LayerPlaces *at) {
    count width = work->model->d_model, d_mlp = work->model->d_mlp;
    layer->before_attention = norm_at(work, at->ln1_w, at->ln1_b);
    layer->bias = (Bias){work->model->fixed_bias,          work->model->column_steps, weight_at(work, at->b_columns),
                         gradient_at(work, at->b_columns), work->model->bias_stride,  work->model->column_gain};
    layer->queries = activation(work, width);
    layer->mixed = activation(work, width);
    layer->patterns = activation(work, work->model->heads * work->all.length);
    layer->keys = layer->values = layer->before_attention.out;
    if (work->keys_folded) {
        layer->q =
            folded(work, square(work, weight_at(work, at->W_Q)), transposed(square(work, weight_at(work, at->W_K))));
    } else {
        layer->q = linear_at(work, at->W_Q, at->b_Q, width, work->d_head);
        layer->k = linear_at(work, at->W_K, at->b_K, width, work->d_head);
        layer->keys = activation(work, width);
    }
    if (work->values_folded) {
        layer->o = folded(work, square(work, weight_at(work, at->W_V)), square(work, weight_at(work, at->W_O)));
    } else {
        layer->v = linear_at(work, at->W_V, at->b_V, width, work->d_head);
        layer->o = linear_at(work, at->W_O, at->b_O, width, width);
        layer->values = activation(work, width);
    }
    if (at->W_in >= 0) {
        layer->before_mlp = norm_at(work, at->ln2_w, at->ln2_b);
        layer->expand = linear_at(work, at->W_in, at->b_in, width, d_mlp);
        layer->contract = linear_at(work, at->W_out, at->b_out, d_mlp, width);
        layer->hidden = activation(work, d_mlp);
        layer->slopes = work->model->activation == RELU ? NULL : activation(work, d_mlp);
    }
}

static count larger(count a, count b) { return a > b ? a : b; }

static int has_known_ids(const Model *model, const Batch *batch) {
    int known = 1;
    for (count i = batch->begin * batch->stride; i < batch->end * batch->stride; i++) {
        known &= batch->tokens[i] >= 0 && batch->tokens[i] < model->vocabulary;
        if (batch->labels) known &= batch->labels[i] >= -1 && batch->labels[i] < model->hint_labels;
    }
    return known;
}

/* `shows_heads` keeps a head's values apart from its output matrix, so that a tap can get between the two. */
static Work set_up(const Model *model, const float *weights, float *d_weights, const Batch *batch, int shows_heads) {
    count width = model->d_model, symbols = larger(model->vocabulary, model->hint_labels);
    count widest = larger(larger(width, model->d_mlp), symbols);
    Work work = {model, weights, d_weights, .d_head = width / model->heads, .all = {.length = batch->length}};
    work.keys_folded = model->heads == 1 && !model->turns && model->layer[0].b_Q < 0;
    work.values_folded = work.keys_folded && !shows_heads;
    work.blocks = calloc(OTHER_BLOCKS + BLOCKS_PER_LAYER * model->layers, sizeof(void *));
    work.layers = calloc(model->layers, sizeof(Layer));
    if (!work.blocks || !work.layers) work.status = OUT_OF_MEMORY;
    if (!has_known_ids(model, batch)) work.status = UNKNOWN_ID;
    if (work.status) return work;

    work.all.scratch = allocate(&work, larger(batch->length * LANES, width) * vectors_for(widest));
    work.all.more_scratch = allocate(&work, larger(width, symbols) * vectors_for(widest) + widest * vectors_for(width));
    work.predicting = work.all;
    work.predicting.from = batch->first;
    for (count i = 0; i < model->layers; i++) set_up_layer(&work, &work.layers[i], &model->layer[i]);
    work.embed = linear_at(&work, model->W_E, -1, model->vocabulary, width);
    work.unembed = linear_at(&work, model->W_U < 0 ? model->W_E : model->W_U, -1, width, model->vocabulary);
    work.unembed.flipped = model->W_U < 0; /* tied to the embedding */
    work.final = norm_at(&work, model->ln_final_w, model->ln_final_b);
    work.one_hot = activation(&work, model->vocabulary);
    if (batch->labels) {
        work.hint = linear_at(&work, model->W_H, -1, model->hint_labels, width);
        work.hint_one_hot = activation(&work, model->hint_labels);
    }
    work.logits = activation(&work, model->vocabulary);
    work.stream = activation(&work, width);
    if (d_weights) {
        work.d_stream = work.stream; /* The backward pass needs only the normalised copies of it. */
        work.d_normed = activation(&work, width);
        work.d_wide = activation(&work, widest);
        work.d_queries = activation(&work, work.d_head);
        work.d_keys = work.keys_folded ? work.d_normed : activation(&work, work.d_head);
        work.d_values = work.values_folded ? work.d_normed : activation(&work, work.d_head);
        work.d_pattern = activation(&work, batch->length);
    } else {
        work.mlp_output = activation(&work, width);
        work.donor_values = activation(&work, width);
        work.donor_pattern = activation(&work, model->heads * batch->length);
        work.link_weights = activation(&work, 2);
    }
    return work;
}

static int clean_up(Work *work) {
    for (count i = 0; i < work->used; i++) free_vectors(work->blocks[i]);
    free(work->blocks);
    free(work->layers);
    return work->status;
}
