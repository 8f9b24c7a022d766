/* A forward pass whose activations are read and edited on the way, for one vector of problems.
 *
 * Python's tensors have a row for each problem, and here the problems lie in the lanes. So whatever
 * goes in or out is transposed, a square of LANES features at a time.
 */
#include "passes.h"

/* The rows of one vector's problems, within a tensor of Python's. */
typedef struct {
    float *at;
    count step, problems;
} Rows;

/* A copy of constant size is a single instruction. */
INLINE void copy_floats(void *to, const void *from, count floats) {
    if (floats >= LANES) memcpy(to, from, sizeof(vec));
    else memcpy(to, from, sizeof(float) * floats);
}

/* x = keep * x + take * rows. Where nothing is kept, x may hold anything before. */
static void mix_in(Strided x, float keep, float take, Rows rows, count features) {
    for (count first = 0; first < features; first += LANES) {
        vec square[LANES];
        EACH_UNROLLED(lane, LANES) {
            vec row = ZERO;
            if (lane < rows.problems) copy_floats(&row, rows.at + lane * rows.step + first, features - first);
            square[lane] = row;
        }
        transpose(square);
        EACH_UNROLLED(i, LANES) {
            if (first + i >= features) break;
            vec *feature = x.at + (first + i) * x.step;
            *feature = keep ? keep * *feature + take * square[i] : take * square[i];
        }
    }
}

static void copy_out(Rows rows, Strided x, count features) {
    for (count first = 0; first < features; first += LANES) {
        vec square[LANES];
        EACH_UNROLLED(i, LANES) square[i] = first + i < features ? x.at[(first + i) * x.step] : ZERO;
        transpose(square);
        EACH_UNROLLED(lane, LANES) {
            vec row = square[lane];
            if (lane < rows.problems) copy_floats(rows.at + lane * rows.step + first, &row, features - first);
        }
    }
}

/* As in torch, the first of equal logits wins, and a NaN beats any number. */
static void copy_likeliest(Rows rows, Strided logits, count tokens) {
    vec most = logits.at[0], chosen = ZERO;
    for (count token = 1; token < tokens; token++) {
        vec logit = logits.at[token * logits.step];
        mask is_ahead = ~(logit <= most) & (most == most);
        most = choose(is_ahead, logit, most);
        chosen = choose(is_ahead, all(token), chosen);
    }
    for (count lane = 0; lane < rows.problems; lane++) rows.at[lane * rows.step] = chosen[lane];
}

/* What each link carries is taken out of its head's mix, as far as its share says, and the donor's is put in. */
static void exchange_links(const Work *work, const Layer *layer, const Tap *tap, Rows values, Rows pattern, Span span) {
    count length = span.length, heads = work->model->heads, width = work->model->d_model;
    mix_in((Strided){work->donor_values, 1}, 0, 1, values, length * width);
    mix_in((Strided){work->donor_pattern, 1}, 0, 1, pattern, length * heads * length);
    Strided taken = {work->link_weights, 1}, given = {work->link_weights + length, 1};
    for (count h = 0; h < heads; h++) {
        Head head = head_of(work, layer, h);
        EACH_POSITION(query, span) {
            count keys = head.causal ? query + 1 : length, links = (query * heads + h) * length;
            for (count key = 0; key < keys; key++) {
                taken.at[key] = -tap->shares[links + key] * head.pattern[query * length + key];
                given.at[key] = tap->shares[links + key] * work->donor_pattern[links + key];
            }
            Strided mixed = {head.mixed + query, length};
            weighted_sums(mixed, head.values, length, 1, taken, head.width, keys, 1);
            weighted_sums(mixed, work->donor_values + h * head.width, 1, width, given, head.width, keys, 1);
        }
    }
}

/* A pass, as far as one vector of problems is concerned. */
typedef struct {
    const Work *work;
    const Pass *pass;
    count start, problems;
} Tapping;

/* Apply all the taps at one place to its activation `x`, in their order. */
static void apply_taps(Tapping tapping, count place, vec *x, Span span) {
    const Work *work = tapping.work;
    for (const Tap *tap = tapping.pass->taps; tap < tapping.pass->taps + tapping.pass->tap_count; tap++) {
        if (tap->place != place) continue;
        Rows rows = {tap->data + tapping.start * tap->problem_step, tap->problem_step, tapping.problems};
        if (tap->action == EXCHANGE_LINKS) {
            count links = work->model->heads * span.length * span.length;
            Rows pattern = {tap->pattern + tapping.start * links, links, tapping.problems};
            exchange_links(work, &work->layers[place / PLACES_IN_A_LAYER], tap, rows, pattern, span);
        }
        for (count i = 0; i < tap->position_count; i++) {
            count p = tap->positions[i];
            if (p < span.from || p >= span.length) continue; /* Nothing that is wanted depends on it. */
            Strided there = {x + tap->first_feature * span.length + p, span.length};
            int reads = tap->action == READ || tap->action == CHOOSE;
            Rows own = {rows.at + (reads ? i : p) * tap->position_step, rows.step, rows.problems};
            if (tap->action == CHOOSE) copy_likeliest(own, there, work->model->vocabulary);
            else if (reads) copy_out(own, there, tap->features);
            else mix_in(there, tap->action == ADD ? 1 : 1 - tap->shares[i], tap->shares[i], own, tap->features);
        }
    }
}

static int computes(const Pass *pass, count place) { return pass->begin < place && place <= pass->end; }

static void tapped_layer(Tapping tapping, count number, Span span) {
    const Work *work = tapping.work;
    const Layer *layer = &work->layers[number];
    count base = number * PLACES_IN_A_LAYER;
    apply_taps(tapping, base + STREAM_IN, work->stream, work->all);
    if (computes(tapping.pass, base + HEADS)) run_heads(work, layer, span);
    apply_taps(tapping, base + HEADS, layer->mixed, span);
    if (computes(tapping.pass, base + STREAM_MID)) linear(work->stream, layer->mixed, layer->o, span, 1);
    apply_taps(tapping, base + STREAM_MID, work->stream, span);
    if (layer->hidden && computes(tapping.pass, base + NEURONS)) {
        run_neurons(work, layer, span);
        apply_taps(tapping, base + NEURONS, layer->hidden, span);
    }
    if (layer->hidden && computes(tapping.pass, base + MLP)) {
        linear(work->mlp_output, layer->hidden, layer->contract, span, 0);
        apply_taps(tapping, base + MLP, work->mlp_output, span);
        for (count f = 0; f < work->model->d_model; f++)
            EACH_POSITION(p, span) work->stream[f * span.length + p] += work->mlp_output[f * span.length + p];
    }
    apply_taps(tapping, base + STREAM_OUT, work->stream, span);
}

static void tapped_forward(const Work *work, const Pass *pass, const Batch *batch, count start) {
    Tapping tapping = {work, pass, start, lanes_in_use(batch, start)};
    count layers = work->model->layers, logits = layers * PLACES_IN_A_LAYER;
    count last = pass->end == logits ? layers - 1 : pass->end / PLACES_IN_A_LAYER;
    Span edited = work->all;
    edited.from = larger(pass->from, work->all.from);
    if (computes(pass, STREAM_IN)) embed(work, batch, start);
    for (count i = 0; i <= last; i++) tapped_layer(tapping, i, i == last ? work->predicting : edited);
    if (pass->end == logits) {
        unembed(work);
        apply_taps(tapping, logits, work->logits, work->predicting);
    }
}

static int shows_heads(const Pass *pass) {
    int found = 0;
    for (count i = 0; i < pass->tap_count; i++) found |= pass->taps[i].place % PLACES_IN_A_LAYER == HEADS;
    return found;
}
