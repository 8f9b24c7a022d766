/* What Python calls. structures.py mirrors these structures. Every size is checked before a pointer is passed. */
#include <stdint.h>

/* Where each parameter starts in the flat weights; -1 if the model lacks it. */
typedef struct {
    int64_t ln1_w, ln1_b, W_Q, W_K, W_V, W_O, b_Q, b_K, b_V, b_O, ln2_w, ln2_b, W_in, b_in, W_out, b_out, b_columns;
} LayerPlaces;

typedef struct {
    int64_t parameters, layers, heads, d_model, d_mlp, vocabulary, hint_labels, causal, activation;
    int64_t W_E, W_pos, W_H, ln_final_w, ln_final_b, W_U;
    const LayerPlaces *layer;
    const float *turns;          /* rotary positions' [position][pair][cos, sin], or NULL */
    const float *fixed_bias;     /* of the scores, as [head][query][key], or NULL */
    const int64_t *column_steps; /* which of a head's b_columns each [query][key] gets, or NULL */
    int64_t bias_stride;         /* how many queries and keys those two have */
    float column_gain, epsilon;
} Model;

/* `tokens` is [problem][stride]. The model reads `length` of each, and predicts from position `first` on. */
typedef struct {
    const int64_t *tokens;
    const int64_t *labels; /* a hint's, laid out as the tokens are, with -1 for none; or NULL */
    int64_t begin, end;    /* the problems that this call takes */
    int64_t stride, length, first;
} Batch;

typedef struct {
    float rate, beta1, beta2, weight_decay, clip, clip_epsilon, epsilon;
    float momentum_correction, variance_correction;
} Update;

/* Where a tap can be. A place is its layer times PLACES_IN_A_LAYER, plus one of these. After them all come the logits.
 */
enum { STREAM_IN, HEADS, STREAM_MID, NEURONS, MLP, STREAM_OUT, PLACES_IN_A_LAYER };

enum {
    READ,           /* Fill `data`, whose second axis runs over the `positions` that are listed. */
    BLEND,          /* Move the activation towards `data`, at each listed position by its share. */
    ADD,            /* Add that share of `data` instead. */
    EXCHANGE_LINKS, /* `data` is a donor's values. Its `pattern`, and the `shares`, go by [query][head][key]. */
    CHOOSE          /* As READ, at the logits, but `data` gets only the id of the likeliest token. */
};

typedef struct {
    int64_t place, action;
    float *data; /* [problem][position][feature] */
    int64_t problem_step, position_step, first_feature, features, position_count;
    const int64_t *positions;
    const float *shares;
    float *pattern;
} Tap;

/* It computes the places after `begin`, up to `end`, at the positions from `from` on. Taps must put in the rest. */
typedef struct {
    const Tap *taps;
    int64_t tap_count, begin, end, from;
} Pass;

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

/* The next two return one of these. They keep nothing between calls, so threads may share them. */
enum { DONE, OUT_OF_MEMORY, UNKNOWN_ID };

/* A forward pass. Only its taps give anything back. In its last layer, it leaves out the positions before `first`. */
EXPORTED int run(const Model *model, const float *weights, const Batch *batch, const Pass *pass);

/* The sum of the next-token losses and its gradient, each times `weight`. */
EXPORTED int gradient(const Model *model, const float *weights, const Batch *batch, float weight, float *loss,
                      float *d_weights);

/* Gradient clipping, then AdamW. */
EXPORTED void update(const Update *settings, int64_t size, float *weights, float *momentum, float *variance,
                     const float *d_weights);
