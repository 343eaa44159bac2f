/* The arrays of a compiled rule, in the layout that TILED names.
 *
 * In lanes an element is a `vec`, with a trial in each lane. In tiles it is a `real`, a `vec` holds
 * neighbours, and an array fills whole lines, with anything beyond its end. No result depends on
 * the width of a vector.
 */
#include "compiled_rule.h"
#include "functions.h"

#ifndef UNROLL_LOOP /* a long loop, which only a GPU may unroll */
#define UNROLL_LOOP
#endif

#if TILED
typedef real element;
#define WIDTH LANES     /* the elements in a vector */
#define PARTS LINE_VECS /* the vectors of partial results in a reduction */
INLINE vec from_element(element x) { return splat(x); }
INLINE element to_element(vec v) { return lane_of(v, 0); }
INLINE vec from_table(const real *table, ptrdiff_t i) { return ((const vec *)table)[i]; }
#else
typedef vec element;
#define WIDTH 1
#define PARTS 1
INLINE vec from_element(element x) { return x; }
INLINE element to_element(vec v) { return v; }
INLINE vec from_table(const real *table, ptrdiff_t i) { return splat(table[i]); }
#endif

/* The vectors that hold so many elements. */
#define VECS(count) (((count) + WIDTH * PARTS - 1) / (WIDTH * PARTS) * PARTS)

/* Up to a vector of elements, of which `left` remain. */
INLINE vec load_some(const element *from, ptrdiff_t left) {
    return left >= WIDTH ? *(const vec *)from : load_part((const real *)from, (int)left);
}

INLINE void store_some(element *to, vec v, ptrdiff_t left) {
    if (left >= WIDTH) *(vec *)to = v;
    else store_part((real *)to, v, (int)left);
}

INLINE void copy(element *to, ptrdiff_t to_stride, const element *from, ptrdiff_t from_stride,
                 ptrdiff_t count) {
    ptrdiff_t k;
    if (to_stride != 1 || from_stride != 1) {
        for (k = 0; k < count; k++) to[k * to_stride] = from[k * from_stride];
    } else if (count > 8 * WIDTH) {
        memcpy(to, from, count * sizeof(element));
    } else {
        UNROLL for (k = 0; k < 8 * WIDTH; k += WIDTH)
            if (k < count) store_some(to + k, load_some(from + k, count - k), count - k);
    }
}

/* Reductions */

typedef vec (*Combine)(vec, vec);
typedef struct { vec vecs[PARTS]; } Parts;

INLINE Parts parts_of(vec neutral) {
    Parts parts;
    for (int k = 0; k < PARTS; k++) parts.vecs[k] = neutral;
    return parts;
}

/* Vector i of an array, with `neutral` in the lanes beyond its `count` elements. */
INLINE vec within(vec v, ptrdiff_t i, ptrdiff_t count, vec neutral) {
    static const real places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (!TILED || (i + 1) * WIDTH <= count) return v;
    return where(less(*(const vec *)places, splat((real)(count - i * WIDTH))), v, neutral);
}

INLINE void gather(Parts *parts, size_t i, vec v, Combine combine) {
    parts->vecs[i % PARTS] = combine(parts->vecs[i % PARTS], v);
}

/* The upper half of a line is combined with the lower, until one element is left. */
INLINE vec total_of(Parts parts, Combine combine) {
    for (int half = PARTS / 2; half; half /= 2)
        for (int k = 0; k < half; k++) parts.vecs[k] = combine(parts.vecs[k], parts.vecs[k + half]);
    vec v = parts.vecs[0];
#if WIDTH > 8
    v = combine(v, SHUFFLE(v, v, ACROSS, 8));
#endif
#if WIDTH > 4
    v = combine(v, SHUFFLE(v, v, ACROSS, 4));
#endif
#if WIDTH > 2
    v = combine(v, SHUFFLE(v, v, ACROSS, 2));
#endif
#if WIDTH > 1
    v = combine(v, SHUFFLE(v, v, ACROSS, 1));
#endif
    return from_element(to_element(v));
}

/* Combines the columns of a matrix that is stored by columns. */
INLINE void reduce_columns(element *to, const element *matrix, ptrdiff_t rows, ptrdiff_t columns,
                           Combine combine) {
    for (ptrdiff_t row = 0; row < rows; row += WIDTH) {
        vec total = load_some(matrix + row, rows - row);
        for (ptrdiff_t column = 1; column < columns; column++)
            total = combine(total, load_some(matrix + column * rows + row, rows - row));
        store_some(to + row, total, rows - row);
    }
}

/* Products of matrices. The result and the left one have their rows side by side. */

typedef struct {
    ptrdiff_t rows, columns, inner;
    ptrdiff_t left_stride, right_stride; /* along the inner axis */
    ptrdiff_t column_stride;             /* of the right one */
} Product;

/* The block of the result that is summed in registers: vectors of rows, by columns. */
#define BLOCK_VECS 2
#define BLOCK_COLUMNS 4
#define EACH_IN_BLOCK                              \
    UNROLL for (int c = 0; c < BLOCK_COLUMNS; c++) \
        UNROLL for (int r = 0; r < BLOCK_VECS; r++) if (c < columns && r * WIDTH < rows)

INLINE void multiply_block(Product p, element *to, const element *left, const element *right,
                           ptrdiff_t rows, ptrdiff_t columns) {
    vec sums[BLOCK_COLUMNS][BLOCK_VECS];
    EACH_IN_BLOCK sums[c][r] = splat(0);
    for (ptrdiff_t k = 0; k < p.inner; k++) {
        EACH_IN_BLOCK sums[c][r] = mul_add(
            load_some(left + k * p.left_stride + r * WIDTH, rows - r * WIDTH),
            from_element(right[k * p.right_stride + c * p.column_stride]), sums[c][r]);
    }
    EACH_IN_BLOCK store_some(to + c * p.rows + r * WIDTH, sums[c][r], rows - r * WIDTH);
}

INLINE void multiply_columns(Product p, element *to, const element *left, const element *right,
                             ptrdiff_t columns) {
    ptrdiff_t height = BLOCK_VECS * WIDTH, rest = p.rows % height, end = p.rows - rest;
    for (ptrdiff_t row = 0; row < end; row += height)
        multiply_block(p, to + row, left + row, right, height, columns);
    if (rest) multiply_block(p, to + end, left + end, right, rest, columns);
}

INLINE void multiply(Product p, element *to, const element *left, const element *right) {
    ptrdiff_t rest = p.columns % BLOCK_COLUMNS, end = p.columns - rest;
    for (ptrdiff_t c = 0; c < end; c += BLOCK_COLUMNS)
        multiply_columns(p, to + c * p.rows, left, right + c * p.column_stride, BLOCK_COLUMNS);
    if (rest) multiply_columns(p, to + end * p.rows, left, right + end * p.column_stride, rest);
}
