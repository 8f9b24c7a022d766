/* The whole model, forward and backward, for one vector of problems.
 *
 * Those are taken through every layer and back, so that the activations never leave the processor's
 * cache. The last layer runs only where there is a prediction.
 */
#include <math.h>

#include "work.h"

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
static void run_heads(const Work *work, const Layer *layer, Span span) {
    const Model *model = work->model;
    const vec *normed = layer->before_attention.out;
    norm(layer->before_attention, work->stream, work->all);
    for (count h = 0; h < model->heads; h++) {
        Head head = head_of(work, layer, h);
        linear(head.queries, normed, of_head(layer->q, h), span, 0);
        if (!work->keys_folded) linear(head.keys, normed, of_head(layer->k, h), work->all, 0);
        if (!work->values_folded) linear(head.values, normed, of_head(layer->v, h), work->all, 0);
        if (model->turns) {
            rotate(head.queries, model->turns, head.width, 1, span);
            rotate(head.keys, model->turns, head.width, 1, work->all);
        }
        attend(head, span);
    }
}

static void run_neurons(const Work *work, const Layer *layer, Span span) {
    norm(layer->before_mlp, work->stream, span);
    linear(layer->hidden, layer->before_mlp.out, layer->expand, span, 0);
    activate(work->model->activation, layer->hidden, layer->slopes, work->model->d_mlp, span);
}

static void layer_forward(const Work *work, const Layer *layer, Span span) {
    run_heads(work, layer, span);
    linear(work->stream, layer->mixed, layer->o, span, 1);
    if (layer->hidden) {
        run_neurons(work, layer, span);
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
        if (!work->keys_folded) clear(d.keys, head.width, span);
        if (!work->values_folded) clear(d.values, head.width, span);
        attend_backward(head, d, span);
        if (model->turns) {
            rotate(d.queries, model->turns, head.width, -1, span);
            rotate(d.keys, model->turns, head.width, -1, work->all);
        }
        linear_backward(work->d_normed, normed, d.queries, of_head(layer->q, h), span, 1);
        if (!work->keys_folded) linear_backward(work->d_normed, normed, d.keys, of_head(layer->k, h), work->all, 1);
        if (!work->values_folded) linear_backward(work->d_normed, normed, d.values, of_head(layer->v, h), work->all, 1);
    }
    norm_backward(layer->before_attention, work->d_stream, work->d_normed, work->all);
}

/* ---- The whole model, for the vector of problems that begins at `start` ---- */

static Span span_of(const Work *work, count layer) {
    return layer == work->model->layers - 1 ? work->predicting : work->all;
}

static count lanes_in_use(const Batch *batch, count start) {
    return batch->end - start < LANES ? batch->end - start : LANES;
}

static void set_one_hot(vec *one_hot, count symbols, const int64_t *ids, const Batch *batch, count start, Span span) {
    clear(one_hot, symbols, span);
    for (count lane = 0; lane < lanes_in_use(batch, start); lane++)
        EACH_POSITION(p, span) {
            count id = ids[(start + lane) * batch->stride + p];
            if (id >= 0) one_hot[id * span.length + p][lane] = 1;
        }
}

static void embed(const Work *work, const Batch *batch, count start) {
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
}

static void unembed(const Work *work) {
    norm(work->final, work->stream, work->predicting);
    linear(work->logits, work->final.out, work->unembed, work->predicting, 0);
}

static void forward(const Work *work, const Batch *batch, count start) {
    embed(work, batch, start);
    for (count i = 0; i < work->model->layers; i++) layer_forward(work, &work->layers[i], span_of(work, i));
    unembed(work);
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
