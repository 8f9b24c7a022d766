/* The whole model, forward and backward, and its update.
 *
 * A batch is taken a vector of problems at a time through every layer and back, so that the
 * activations never leave the processor's cache. The last layer runs only where there is a prediction.
 */
#include "kernel.h"

#include <math.h>
#include <stdlib.h>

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
    int folded;
    Span all, predicting;
    Layer *layers;
    Linear embed, hint, unembed;
    Norm final;
    vec *one_hot, *hint_one_hot, *stream, *logits;
    vec *d_stream, *d_normed, *d_wide, *d_queries, *d_keys, *d_values, *d_pattern;
    void **blocks; /* all that it has allocated */
    count used;
    int out_of_memory;
} Work;

/* ---- Setting up ---- */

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
    work->out_of_memory |= !block;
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
    return (Norm){
        weight_at(work, gain), weight_at(work, shift),  gradient_at(work, gain), gradient_at(work, shift), width,
        work->model->epsilon,  activation(work, width), activation(work, 1),     activation(work, width)};
}

/* out += left @ right, for matrices of d_model by d_model. */
static void add_square_product(const Work *work, float *out, Scalars left, Scalars right) {
    count size = work->model->d_model, across = vectors_for(size), padded = across * LANES;
    float *packed = (float *)work->all.scratch, *result = (float *)work->all.more_scratch;
    memset(packed, 0, sizeof(float) * size * padded);
    for (count r = 0; r < size; r++)
        for (count c = 0; c < size; c++) packed[r * padded + c] = right.at[r * right.row_step + c * right.column_step];
    product(work->all.more_scratch, left, work->all.scratch, across, size, size, across, 0);
    for (count r = 0; r < size; r++)
        for (count c = 0; c < size; c++) out[r * size + c] += result[r * padded + c];
}

/* A single head needs only W_Q W_K^T and W_V W_O. With those multiplied out once for the whole batch,
 * its keys and values are the normalised stream itself, which halves its work. */
static Linear folded(Work *work, Scalars left, Scalars right) {
    count size = work->model->d_model, vectors = vectors_for(2 * size * size);
    float *weights = (float *)allocate(work, vectors);
    if (work->out_of_memory) return (Linear){0};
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
    if (work->folded) {
        layer->q =
            folded(work, square(work, weight_at(work, at->W_Q)), transposed(square(work, weight_at(work, at->W_K))));
        layer->o = folded(work, square(work, weight_at(work, at->W_V)), square(work, weight_at(work, at->W_O)));
        layer->keys = layer->values = layer->before_attention.out;
    } else {
        layer->q = linear_at(work, at->W_Q, at->b_Q, width, work->d_head);
        layer->k = linear_at(work, at->W_K, at->b_K, width, work->d_head);
        layer->v = linear_at(work, at->W_V, at->b_V, width, work->d_head);
        layer->o = linear_at(work, at->W_O, at->b_O, width, width);
        layer->keys = activation(work, width);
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

static Work set_up(const Model *model, const float *weights, float *d_weights, const Batch *batch) {
    count width = model->d_model, symbols = larger(model->vocabulary, model->hint_labels);
    count widest = larger(larger(width, model->d_mlp), symbols);
    Work work = {model, weights, d_weights, .d_head = width / model->heads, .all = {.length = batch->length}};
    work.folded = model->heads == 1 && !model->turns && model->layer[0].b_Q < 0;
    work.blocks = calloc(OTHER_BLOCKS + BLOCKS_PER_LAYER * model->layers, sizeof(void *));
    work.layers = calloc(model->layers, sizeof(Layer));
    work.out_of_memory = !work.blocks || !work.layers;
    if (work.out_of_memory) return work;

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
        work.d_keys = work.folded ? work.d_normed : activation(&work, work.d_head);
        work.d_values = work.folded ? work.d_normed : activation(&work, work.d_head);
        work.d_pattern = activation(&work, batch->length);
    }
    return work;
}

static int clean_up(Work *work) {
    for (count i = 0; i < work->used; i++) free_vectors(work->blocks[i]);
    free(work->blocks);
    free(work->layers);
    return work->out_of_memory;
}

/* ---- One layer ---- */

static Linear of_head(Linear map, count head) {
    count weights = head * map.inputs * map.outputs, bias = head * map.outputs;
    map.weights += weights;
    if (map.d_weights) map.d_weights += weights;
    if (map.bias) map.bias += bias;
    if (map.d_bias) map.d_bias += bias;
    return map;
}

static Bias bias_of_head(Bias bias, count head) {
    if (bias.fixed) bias.fixed += head * bias.stride * bias.stride;
    if (bias.by_step) bias.by_step += head * COLUMN_STEPS;
    if (bias.d_by_step) bias.d_by_step += head * COLUMN_STEPS;
    return bias;
}

static Head head_of(const Work *work, const Layer *layer, count head) {
    count length = work->all.length, start = head * work->d_head * length;
    return (Head){layer->queries + start,
                  layer->keys + start,
                  layer->values + start,
                  layer->mixed + start,
                  layer->patterns + head * length * length,
                  work->d_head,
                  work->model->causal,
                  bias_of_head(layer->bias, head)};
}

/* Keys and values are needed at every position; all else only in `span`. */
static void layer_forward(const Work *work, const Layer *layer, Span span) {
    const Model *model = work->model;
    const vec *normed = layer->before_attention.out;
    norm(layer->before_attention, work->stream, work->all);
    for (count h = 0; h < model->heads; h++) {
        Head head = head_of(work, layer, h);
        linear(head.queries, normed, of_head(layer->q, h), span, 0);
        if (!work->folded) {
            linear(head.keys, normed, of_head(layer->k, h), work->all, 0);
            linear(head.values, normed, of_head(layer->v, h), work->all, 0);
        }
        if (model->turns) {
            rotate(head.queries, model->turns, head.width, 1, span);
            rotate(head.keys, model->turns, head.width, 1, work->all);
        }
        attend(head, span);
    }
    linear(work->stream, layer->mixed, layer->o, span, 1);
    if (layer->hidden) {
        norm(layer->before_mlp, work->stream, span);
        linear(layer->hidden, layer->before_mlp.out, layer->expand, span, 0);
        activate(model->activation, layer->hidden, layer->slopes, model->d_mlp, span);
        linear(work->stream, layer->hidden, layer->contract, span, 1);
    }
}

static void layer_backward(const Work *work, const Layer *layer, Span span) {
    const Model *model = work->model;
    const vec *normed = layer->before_attention.out;
    if (layer->hidden) {
        linear_backward(work->d_wide, layer->hidden, work->d_stream, layer->contract, span, 0);
        activate_backward(model->activation, work->d_wide, layer->hidden, layer->slopes, model->d_mlp, span);
        linear_backward(work->d_normed, layer->before_mlp.out, work->d_wide, layer->expand, span, 0);
        norm_backward(layer->before_mlp, work->d_stream, work->d_normed, span);
    }
    linear_backward(work->d_wide, layer->mixed, work->d_stream, layer->o, span, 0);
    clear(work->d_normed, model->d_model, span);
    for (count h = 0; h < model->heads; h++) {
        Head head = head_of(work, layer, h);
        Head d = {work->d_queries, work->d_keys, work->d_values, work->d_wide + h * head.width * span.length,
                  .pattern = work->d_pattern};
        if (!work->folded) {
            clear(d.keys, head.width, span);
            clear(d.values, head.width, span);
        }
        attend_backward(head, d, span);
        if (model->turns) {
            rotate(d.queries, model->turns, head.width, -1, span);
            rotate(d.keys, model->turns, head.width, -1, work->all);
        }
        linear_backward(work->d_normed, normed, d.queries, of_head(layer->q, h), span, 1);
        if (!work->folded) {
            linear_backward(work->d_normed, normed, d.keys, of_head(layer->k, h), work->all, 1);
            linear_backward(work->d_normed, normed, d.values, of_head(layer->v, h), work->all, 1);
        }
    }
    norm_backward(layer->before_attention, work->d_stream, work->d_normed, work->all);
}

/* ---- The whole model, for the vector of problems that begins at `start` ---- */

static Span span_of(const Work *work, count layer) {
    return layer == work->model->layers - 1 ? work->predicting : work->all;
}

static count lanes_in_use(const Batch *batch, count start) {
    return batch->problems - start < LANES ? batch->problems - start : LANES;
}

static void set_one_hot(vec *one_hot, count symbols, const int64_t *ids, const Batch *batch, count start, Span span) {
    clear(one_hot, symbols, span);
    for (count lane = 0; lane < lanes_in_use(batch, start); lane++)
        EACH_POSITION(p, span) {
            count id = ids[(start + lane) * batch->stride + p];
            if (id >= 0) one_hot[id * span.length + p][lane] = 1;
        }
}

static void forward(const Work *work, const Batch *batch, count start) {
    const Model *model = work->model;
    count length = batch->length, width = model->d_model;
    set_one_hot(work->one_hot, model->vocabulary, batch->tokens, batch, start, work->all);
    linear(work->stream, work->one_hot, work->embed, work->all, 0);
    if (batch->labels) {
        set_one_hot(work->hint_one_hot, model->hint_labels, batch->labels, batch, start, work->all);
        linear(work->stream, work->hint_one_hot, work->hint, work->all, 1);
    }
    for (count f = 0; model->W_pos >= 0 && f < width; f++)
        EACH_POSITION(p, work->all) work->stream[f * length + p] += work->weights[model->W_pos + p * width + f];

    for (count i = 0; i < model->layers; i++) layer_forward(work, &work->layers[i], span_of(work, i));
    norm(work->final, work->stream, work->predicting);
    linear(work->logits, work->final.out, work->unembed, work->predicting, 0);
}

/* Returns the sum of the cross-entropies, and turns the logits into their gradient. Spare lanes get none. */
static float cross_entropy(const Work *work, const Batch *batch, count start, float weight) {
    count length = batch->length, lanes = lanes_in_use(batch, start);
    float loss = 0;
    EACH_POSITION(p, work->predicting) {
        vec *logits = work->logits + p, targets = all(-1), target_logit = ZERO, largest;
        for (count lane = 0; lane < lanes; lane++)
            targets[lane] = batch->tokens[(start + lane) * batch->stride + p + 1];
        for (count token = 0; token < work->model->vocabulary; token++)
            target_logit += choose(targets == (float)token, logits[token * length], ZERO);
        vec total = softmax((Strided){logits, length}, work->model->vocabulary, &largest);
        for (count lane = 0; lane < lanes; lane++) loss += logf(total[lane]) + (largest[lane] - target_logit[lane]);
        for (count token = 0; token < work->model->vocabulary; token++) {
            vec error = logits[token * length] - choose(targets == (float)token, all(1), ZERO);
            logits[token * length] = choose(targets >= 0.0f, weight * error, ZERO);
        }
    }
    return loss;
}

static void backward(const Work *work) {
    const Model *model = work->model;
    count length = work->all.length, width = model->d_model;
    linear_backward(work->d_normed, work->final.out, work->logits, work->unembed, work->predicting, 0);
    clear(work->d_stream, width, work->all);
    norm_backward(work->final, work->d_stream, work->d_normed, work->predicting);
    for (count i = model->layers - 1; i >= 0; i--) layer_backward(work, &work->layers[i], span_of(work, i));

    add_weight_gradient(work->one_hot, work->d_stream, work->embed, work->all);
    if (work->hint_one_hot) add_weight_gradient(work->hint_one_hot, work->d_stream, work->hint, work->all);
    for (count f = 0; model->W_pos >= 0 && f < width; f++)
        EACH_POSITION(p, work->all)
            work->d_weights[model->W_pos + p * width + f] += sum_of_lanes(work->d_stream[f * length + p]);
}

/* ---- What Python calls ---- */

/* Numbers under 1e-38 are very slow on some x86 processors. They are taken as zero, but only during a call. */
#ifdef __SSE__
#include <xmmintrin.h>
static unsigned flush_tiny_numbers(void) {
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
}
static void restore_tiny_numbers(unsigned before) { _mm_setcsr(before); }
#else
static unsigned flush_tiny_numbers(void) { return 0; }
static void restore_tiny_numbers(unsigned before) { (void)before; }
#endif

int logits(const Model *model, const float *weights, const Batch *batch, float *out) {
    unsigned mode = flush_tiny_numbers();
    Work work = set_up(model, weights, NULL, batch);
    for (count start = 0; start < batch->problems && !work.out_of_memory; start += LANES) {
        forward(&work, batch, start);
        for (count lane = 0; lane < lanes_in_use(batch, start); lane++)
            EACH_POSITION(p, work.predicting)
                for (count token = 0; token < model->vocabulary; token++)
                    *out++ = work.logits[token * batch->length + p][lane];
    }
    restore_tiny_numbers(mode);
    return clean_up(&work);
}

int add_gradient(const Model *model, const float *weights, const Batch *batch, float weight, float *loss,
                 float *d_weights) {
    unsigned mode = flush_tiny_numbers();
    Work work = set_up(model, weights, d_weights, batch);
    for (count start = 0; start < batch->problems && !work.out_of_memory; start += LANES) {
        forward(&work, batch, start);
        *loss += weight * cross_entropy(&work, batch, start, weight);
        backward(&work);
    }
    for (count i = 0; i < model->layers && work.folded && !work.out_of_memory; i++)
        unfold_gradients(&work, &work.layers[i], &model->layer[i]);
    restore_tiny_numbers(mode);
    return clean_up(&work);
}

void update(const Update *settings, int64_t size, float *restrict weights, float *restrict momentum,
            float *restrict variance, const float *restrict gradient) {
    unsigned mode = flush_tiny_numbers();
    Update u = *settings;
    float squares[LANES] = {0}, total = 0;
    for (count start = 0; start < size; start += LANES)
        for (count lane = 0; lane < LANES && start + lane < size; lane++)
            squares[lane] += gradient[start + lane] * gradient[start + lane];
    for (count lane = 0; lane < LANES; lane++) total += squares[lane];
    float shrink = u.clip / (sqrtf(total) + u.clip_epsilon);
    if (shrink > 1) shrink = 1;

    for (count i = 0; i < size; i++) {
        float clipped = gradient[i] * shrink;
        momentum[i] += (1 - u.beta1) * (clipped - momentum[i]);
        variance[i] = u.beta2 * variance[i] + (1 - u.beta2) * clipped * clipped;
        float step = momentum[i] / (sqrtf(variance[i] / u.variance_correction) + u.epsilon);
        weights[i] = weights[i] * (1 - u.rate * u.weight_decay) - u.rate / u.momentum_correction * step;
    }
    restore_tiny_numbers(mode);
}
