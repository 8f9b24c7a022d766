/* What Python calls. kernel.h says what each function does. */
#include "taps.h"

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

static int only_wants_the_end(const Model *model, const Batch *batch, const Pass *pass) {
    int is_unedited = pass->tap_count == 1 && pass->taps->place == model->layers * PLACES_IN_A_LAYER && pass->begin < 0;
    return is_unedited && model->causal && !batch->labels;
}

/* How many tokens each lane's problem begins with as the one did that lies `back` tokens before it. */
static count shared_prefix(const Batch *batch, count back) {
    count shared = batch->first;
    for (count lane = 0; lane < batch->end; lane++) {
        const int64_t *own = batch->tokens + lane * batch->stride;
        for (count p = 0; p < shared; p++)
            if (own[p] != own[p - back]) shared = p;
    }
    return shared;
}

/* A causal model need not run again on tokens that a lane's last problem began with too. Neighbours often begin alike,
 * as in a census. So the batch is cut into a stretch for each lane, and the lanes go through those in step. */
static void run_in_stretches(Work *work, const Pass *pass, const Batch *batch) {
    count problems = batch->end - batch->begin, turns = vectors_for(problems);
    for (count turn = 0; turn < turns; turn++) {
        count row = batch->begin + turn, lanes = (problems - turn + turns - 1) / turns;
        Batch one_each = {batch->tokens + row * batch->stride, NULL, 0, lanes, turns * batch->stride, batch->length,
                          batch->first};
        Tap tap = *pass->taps;
        tap.data += row * tap.problem_step;
        tap.problem_step *= turns;
        work->all.from = turn ? shared_prefix(&one_each, batch->stride) : 0;
        tapped_forward(work, &(Pass){&tap, 1, pass->begin, pass->end, pass->from}, &one_each, 0);
    }
}

int run(const Model *model, const float *weights, const Batch *batch, const Pass *pass) {
    unsigned mode = flush_tiny_numbers();
    Work work = set_up(model, weights, NULL, batch, shows_heads(pass));
    if (!work.status && only_wants_the_end(model, batch, pass)) run_in_stretches(&work, pass, batch);
    else
        for (count start = batch->begin; start < batch->end && !work.status; start += LANES)
            tapped_forward(&work, pass, batch, start);
    restore_tiny_numbers(mode);
    return clean_up(&work);
}

int gradient(const Model *model, const float *weights, const Batch *batch, float weight, float *loss,
             float *d_weights) {
    unsigned mode = flush_tiny_numbers();
    Work work = set_up(model, weights, d_weights, batch, 0);
    *loss = 0;
    memset(d_weights, 0, sizeof(float) * model->parameters);
    for (count start = batch->begin; start < batch->end && !work.status; start += LANES) {
        forward(&work, batch, start);
        *loss += weight * cross_entropy(&work, batch, start, weight);
        backward(&work);
    }
    for (count i = 0; i < model->layers && work.keys_folded && !work.status; i++)
        unfold_gradients(&work, &work.layers[i], &model->layer[i]);
    restore_tiny_numbers(mode);
    return clean_up(&work);
}

void update(const Update *settings, int64_t size, float *restrict weights, float *restrict momentum,
            float *restrict variance, const float *restrict d_weights) {
    unsigned mode = flush_tiny_numbers();
    Update u = *settings;
    float squares[LANES] = {0}, total = 0;
    for (count start = 0; start < size; start += LANES)
        for (count lane = 0; lane < LANES && start + lane < size; lane++)
            squares[lane] += d_weights[start + lane] * d_weights[start + lane];
    for (count lane = 0; lane < LANES; lane++) total += squares[lane];
    float shrink = u.clip / (sqrtf(total) + u.clip_epsilon);
    if (shrink > 1) shrink = 1;

    for (count i = 0; i < size; i++) {
        float clipped = d_weights[i] * shrink;
        momentum[i] += (1 - u.beta1) * (clipped - momentum[i]);
        variance[i] = u.beta2 * variance[i] + (1 - u.beta2) * clipped * clipped;
        float step = momentum[i] / (sqrtf(variance[i] / u.variance_correction) + u.epsilon);
        weights[i] = weights[i] * (1 - u.rate * u.weight_decay) - u.rate / u.momentum_correction * step;
    }
    restore_tiny_numbers(mode);
}
