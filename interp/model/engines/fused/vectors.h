/* Vectors, and the two products that all the arithmetic comes down to.
 *
 * `vec` is the compiler's portable vector type. Its width is taken from the target, since a vector
 * that is wider than the machine's registers is many times slower than a narrow one.
 */
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LOG2_LANES 4
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX__)
#define LOG2_LANES 3
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else /* NEON and SSE */
#define LOG2_LANES 2
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#endif
#define LANES (1 << LOG2_LANES)

/* A tile of a product is held in registers: 24 of 32, or 12 of 16. */
#if defined(__AVX512F__) || defined(__aarch64__)
#define TILE_ROWS 8
#else
#define TILE_ROWS 4
#endif
#define TILE_COLUMNS 3

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t mask __attribute__((vector_size(4 * LANES))); /* what comparing vectors gives */
typedef int64_t count;

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define EACH_UNROLLED(i, n) _Pragma("clang loop unroll(full)") for (int i = 0; i < (n); i++)
#define ZIP(a, b, halves) __builtin_shufflevector(a, b, halves)
#else
#define EACH_UNROLLED(i, n) _Pragma("GCC unroll 16") for (int i = 0; i < (n); i++)
#define ZIP(a, b, halves) __builtin_shuffle(a, b, (mask){halves})
#endif

static const vec ZERO = {0};

INLINE vec all(float value) { return value - ZERO; }

INLINE vec choose(mask where, vec yes, vec no) { return (vec)((where & (mask)yes) | (~where & (mask)no)); }

INLINE float sum_of_lanes(vec v) {
    EACH_UNROLLED(round, LOG2_LANES) v = ZIP(v, v, LOW_HALVES) + ZIP(v, v, HIGH_HALVES);
    return v[0];
}

INLINE vec square_root(vec v) {
    for (int lane = 0; lane < LANES; lane++) v[lane] = __builtin_sqrtf(v[lane]);
    return v;
}

/* e^x for x <= 0, as 2^n times Taylor's series of what is left. A NaN stays one. */
INLINE vec exponential(vec x) {
    const float rounder = 12582912.0f; /* 1.5 * 2^23: adding it leaves a whole number in the lowest bits */
    x = choose(x < -80.0f, all(-80.0f), x);
    vec shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    vec rest = x - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts, so that the first is exact */
    vec series = all(1.0f);
    EACH_UNROLLED(term, 7) series = 1.0f + series * (rest * (1.0f / (7 - term)));
    return series * (vec)((((mask)shifted + 127) & 255) << 23);
}

INLINE count vectors_for(count floats) { return (floats + LANES - 1) / LANES; }

/* Turn a square of LANES vectors over its diagonal. Zipping its halves log2(LANES) times does that. */
INLINE void transpose(vec square[LANES]) {
    EACH_UNROLLED(round, LOG2_LANES) {
        vec zipped[LANES];
        EACH_UNROLLED(i, LANES / 2) {
            zipped[2 * i] = ZIP(square[i], square[i + LANES / 2], LOW_HALVES);
            zipped[2 * i + 1] = ZIP(square[i], square[i + LANES / 2], HIGH_HALVES);
        }
        EACH_UNROLLED(i, LANES) square[i] = zipped[i];
    }
}

/* A matrix of floats. With its two steps exchanged, it is its own transpose. */
typedef struct {
    const float *at;
    count row_step, column_step;
} Scalars;

INLINE Scalars transposed(Scalars m) { return (Scalars){m.at, m.column_step, m.row_step}; }

/* `rows` and `columns` are constants wherever this is inlined, so its sums stay in registers. */
INLINE void tile(vec *out, Scalars left, const vec *right, count step, count depth, int add, int rows, int columns) {
    vec sums[TILE_ROWS][TILE_COLUMNS];
    EACH_UNROLLED(r, rows)
        EACH_UNROLLED(c, columns) sums[r][c] = add ? out[r * step + c] : ZERO;
    for (count k = 0; k < depth; k++)
        EACH_UNROLLED(r, rows) {
            float scalar = left.at[r * left.row_step + k * left.column_step];
            EACH_UNROLLED(c, columns) sums[r][c] += scalar * right[k * step + c];
        }
    EACH_UNROLLED(r, rows)
        EACH_UNROLLED(c, columns) out[r * step + c] = sums[r][c];
}

INLINE void strip(vec *out, Scalars left, const vec *right, count step, count depth, int add, count rows, int columns) {
    for (; rows >= TILE_ROWS; rows -= TILE_ROWS, out += TILE_ROWS * step, left.at += TILE_ROWS * left.row_step)
        tile(out, left, right, step, depth, add, TILE_ROWS, columns);
    for (; rows >= 3; rows -= 3, out += 3 * step, left.at += 3 * left.row_step)
        tile(out, left, right, step, depth, add, 3, columns);
    for (; rows > 0; rows--, out += step, left.at += left.row_step)
        tile(out, left, right, step, depth, add, 1, columns);
}

/* out = left @ right, or with `add`, out += it. The rows of `out` and `right` are `step` vectors apart. */
static void product(vec *out, Scalars left, const vec *right, count step, count rows, count depth, count columns,
                    int add) {
    for (count c = 0, width; c < columns; c += width) {
        count rest = columns - c;
        width = rest == 4 ? 2 : rest < TILE_COLUMNS ? rest : TILE_COLUMNS; /* A strip of one is the slowest. */
        if (width == 3) strip(out + c, left, right + c, step, depth, add, rows, 3);
        if (width == 2) strip(out + c, left, right + c, step, depth, add, rows, 2);
        if (width == 1) strip(out + c, left, right + c, step, depth, add, rows, 1);
    }
}

/* Every `step`th vector. */
typedef struct {
    vec *at;
    count step;
} Strided;

INLINE void some_sums(Strided out, const vec *matrix, count row_step, count column_step, Strided weights, count depth,
                      int add, int rows) {
    vec sums[8];
    EACH_UNROLLED(r, rows) sums[r] = add ? out.at[r * out.step] : ZERO;
    for (count k = 0; k < depth; k++)
        EACH_UNROLLED(r, rows) sums[r] += weights.at[k * weights.step] * matrix[r * row_step + k * column_step];
    EACH_UNROLLED(r, rows) out.at[r * out.step] = sums[r];
}

/* out = matrix @ weights, or with `add`, out += it, where each lane has a matrix of its own. Attention is made of
 * these. */
static void weighted_sums(Strided out, const vec *matrix, count row_step, count column_step, Strided weights,
                          count rows, count depth, int add) {
    for (count r = 0, block; r < rows; r += block) {
        Strided part = {out.at + r * out.step, out.step};
        block = rows - r >= 8 ? 8 : rows - r >= 4 ? 4 : rows - r >= 2 ? 2 : 1;
        if (block == 8) some_sums(part, matrix + r * row_step, row_step, column_step, weights, depth, add, 8);
        if (block == 4) some_sums(part, matrix + r * row_step, row_step, column_step, weights, depth, add, 4);
        if (block == 2) some_sums(part, matrix + r * row_step, row_step, column_step, weights, depth, add, 2);
        if (block == 1) some_sums(part, matrix + r * row_step, row_step, column_step, weights, depth, add, 1);
    }
}
