/* Calls the kernel on odd sizes and batches, with buffers of the exact size, for the sanitizers to watch. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernel.h"

static int64_t size;

static int pick(int low, int high) { return low + rand() % (high - low + 1); }

static int64_t place(int present, int64_t count) { return present ? (size += count) - count : -1; }

static float *random_floats(int64_t count) {
    float *values = malloc(sizeof(float) * count);
    for (int64_t i = 0; i < count; i++) values[i] = 0.3f * rand() / (float)RAND_MAX - 0.15f;
    return values;
}

int main(void) {
    int cases = 300;
    for (int i = 0; i < cases; i++) {
        int heads = pick(0, 1) ? 1 : pick(2, 4), rotary = !pick(0, 3), d_head = rotary ? 2 * pick(1, 9) : pick(1, 19);
        int d = heads * d_head, d_mlp = pick(1, 70), layers = pick(1, 3), length = pick(1, 15), problems = pick(1, 35);
        int norm = pick(0, 1), mlp = pick(0, 1), bias = !pick(0, 3), first = pick(0, length - 1);
        int hint_labels = pick(0, 1) * pick(1, 65), columns = !pick(0, 2), stride = length + pick(0, 2);
        size = 0;
        LayerPlaces *places = malloc(sizeof(LayerPlaces) * layers);
        for (int l = 0; l < layers; l++)
            places[l] =
                (LayerPlaces){place(norm, d),           place(norm, d),    place(1, d * d),       place(1, d * d),
                              place(1, d * d),          place(1, d * d),   place(bias, d),        place(bias, d),
                              place(bias, d),           place(bias, d),    place(norm && mlp, d), place(norm && mlp, d),
                              place(mlp, d * d_mlp),    place(mlp, d_mlp), place(mlp, d * d_mlp), place(mlp, d),
                              place(columns, heads * 5)};
        float *turns = rotary ? random_floats(length * d_head) : NULL,
              *fixed = pick(0, 2) ? NULL : random_floats(heads * stride * stride);
        int64_t *steps = columns ? malloc(sizeof(int64_t) * stride * stride) : NULL;
        for (int link = 0; steps && link < stride * stride; link++) steps[link] = pick(0, 4);
        Model model = {0,
                       layers,
                       heads,
                       d,
                       d_mlp,
                       14,
                       hint_labels,
                       pick(0, 1),
                       pick(0, 2),
                       place(1, 14 * d),
                       place(pick(0, 1), length * d),
                       place(hint_labels, hint_labels * d),
                       place(norm, d),
                       place(norm, d),
                       place(pick(0, 1), 14 * d),
                       places,
                       turns,
                       fixed,
                       steps,
                       stride,
                       8,
                       1e-5f};
        model.parameters = size;

        int64_t *tokens = malloc(sizeof(int64_t) * problems * (length + 1));
        for (int t = 0; t < problems * (length + 1); t++) tokens[t] = pick(0, 13);
        int64_t *labels = hint_labels ? malloc(sizeof(int64_t) * problems * (length + 1)) : NULL;
        for (int t = 0; labels && t < problems * (length + 1); t++) labels[t] = pick(-1, hint_labels - 1);
        Batch batch = {tokens, labels, 0, problems, length + 1, length, first};
        float *weights = random_floats(size), *out = random_floats(problems * (length - first) * 14), loss = 0;
        float *d_weights = malloc(sizeof(float) * size), *momentum = calloc(size, sizeof(float));
        float *variance = calloc(size, sizeof(float));
        int64_t *positions = malloc(sizeof(int64_t) * length), end = layers * PLACES_IN_A_LAYER;
        for (int p = 0; p < length; p++) positions[p] = p;
        int edited = pick(0, end - 1), width = edited % PLACES_IN_A_LAYER == NEURONS ? d_mlp : d;
        int first_feature = pick(0, width - 1), features = pick(1, width - first_feature),
            links = heads * length * length;
        float *donor = random_floats(problems * length * features), *values = random_floats(problems * length * d);
        float *shares = random_floats(links), *pattern = random_floats(problems * links);
        Tap taps[] = {{end, READ, out, (length - first) * 14, 14, 0, 14, length - first, positions + first},
                      {edited, pick(BLEND, ADD), donor, length * features, features, first_feature, features, length,
                       positions, shares},
                      {pick(0, layers - 1) * PLACES_IN_A_LAYER + HEADS, EXCHANGE_LINKS, values, length * d, d, 0, d, 0,
                       NULL, shares, pattern}};
        if (run(&model, weights, &batch, &(Pass){taps, pick(1, 3), -1, end, 0})) return 1;
        if (gradient(&model, weights, &batch, 0.01f, &loss, d_weights)) return 1;
        for (int logit = 0; logit < problems * (length - first) * 14; logit++) loss += out[logit];
        update(&(Update){0.01f, 0.9f, 0.98f, 0.1f, 1, 1e-6f, 1e-8f, 0.1f, 0.02f}, size, weights, momentum, variance,
               d_weights);
        for (int64_t w = 0; w < size; w++) loss += weights[w];
        if (!isfinite(loss)) return 2; /* The test fills new memory with NaNs, so this also finds what was never set. */
        void *blocks[] = {places,    turns,    fixed,    steps,     tokens, labels, weights, out,
                          d_weights, momentum, variance, positions, donor,  values, shares,  pattern};
        for (size_t b = 0; b < sizeof blocks / sizeof *blocks; b++) free(blocks[b]);
    }
    printf("%d\n", cases);
    return 0;
}
