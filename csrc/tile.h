/* Register-blocked matrix kernels. Tile sizes follow the target; the order of each sum does not. */
#ifndef FASTBP_TILE_H
#define FASTBP_TILE_H

#include "simd.h"

#define TILE_ROWS 6
#if defined(SIMD_AVX512) || defined(SIMD_NEON) /* 32 registers */
#define TILE_VECS 4
#define WIDEST_TILE 4
#else
#define TILE_VECS 2
#define WIDEST_TILE 3 /* of four rows, in place of a last tile of one vector, which would be slow */
#endif

/* The widest tile has one row, as for a single output, and needs so many sums to keep the
 * multipliers busy. */
#define MOST_TILE_VECS 8

/* What a product is added to. A bias is the element of A that follows a row's last. */
typedef enum { FROM_ZERO, FROM_C, FROM_BIAS } Start;

/* C = start + A B. A(i, t) is a[i * a_row + t * a_step]. Rows of B are read in whole vectors,
 * so they must be padded; C is written in its `columns` alone. */
typedef struct {
    ptrdiff_t rows, columns, depth;
    const real *a;
    ptrdiff_t a_row, a_step;
    const real *b;
    ptrdiff_t b_row;
    real *c;
    ptrdiff_t c_row;
    Start start;
} Product;

INLINE void multiply_tile(const Product *p, const real *a, const real *b, real *c, int last_lanes,
                          const int rows, const int vecs) {
    const ptrdiff_t a_row = p->a_row, a_step = p->a_step, b_row = p->b_row, c_row = p->c_row;
    const int add = p->start == FROM_C;
    vec sum[TILE_ROWS][MOST_TILE_VECS], across[MOST_TILE_VECS];
    ptrdiff_t left = p->depth;
    UNROLL for (int i = 0; i < rows; i++) {
        vec first = splat(p->start == FROM_BIAS ? a[i * a_row + left * a_step] : 0);
        UNROLL for (int j = 0; j < vecs; j++) sum[i][j] = first;
    }
    do {
        UNROLL for (int j = 0; j < vecs; j++) across[j] = ((const vec *)b)[j];
        UNROLL for (int i = 0; i < rows; i++) {
            vec down = splat(a[i * a_row]);
            UNROLL for (int j = 0; j < vecs; j++) sum[i][j] = mul_add(down, across[j], sum[i][j]);
        }
        a += a_step;
        b += b_row;
    } while (--left);
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int j = 0; j < vecs; j++) {
            real *to = c + i * c_row + j * LANES;
            if (j < vecs - 1 || last_lanes == LANES) {
                if (add) sum[i][j] += *(vec *)to;
                *(vec *)to = sum[i][j];
            } else {
                if (add) sum[i][j] += load_part(to, last_lanes);
                store_part(to, sum[i][j], last_lanes);
            }
        }
    }
}

/* The next share of `left`: a full one, but never so that a thin one comes last. */
INLINE int next_share(ptrdiff_t left, int most) {
    return (int)(left <= most ? left : left < most + most / 2 ? (left + 1) / 2 : most);
}

INLINE void multiply_strip(const Product *p, ptrdiff_t column, int last_lanes, const int vecs) {
    for (ptrdiff_t row = 0; row < p->rows;) {
        const real *a = p->a + row * p->a_row, *b = p->b + column;
        real *c = p->c + row * p->c_row + column;
        int rows = next_share(p->rows - row, vecs > TILE_VECS ? 4 : TILE_ROWS);
        switch (rows) {
        case 1: multiply_tile(p, a, b, c, last_lanes, 1, vecs); break;
        case 2: multiply_tile(p, a, b, c, last_lanes, 2, vecs); break;
        case 3: multiply_tile(p, a, b, c, last_lanes, 3, vecs); break;
        case 4: multiply_tile(p, a, b, c, last_lanes, 4, vecs); break;
        case 5: multiply_tile(p, a, b, c, last_lanes, 5, vecs); break;
        default: multiply_tile(p, a, b, c, last_lanes, 6, vecs);
        }
        row += rows;
    }
}

/* Needs depth >= 1. Each element is one chain of mul_add over t; C is added last. */
NOINLINE void multiply(const Product *p) {
    const ptrdiff_t lone_columns = MOST_TILE_VECS * LANES;
    ptrdiff_t column = 0;
    for (; p->rows == 1 && column + lone_columns <= p->columns; column += lone_columns)
        multiply_tile(p, p->a, p->b + column, p->c + column, LANES, 1, MOST_TILE_VECS);
    while (column < p->columns) {
        ptrdiff_t left = p->columns - column;
        ptrdiff_t vecs_left = (left + LANES - 1) / LANES;
        int vecs = vecs_left == WIDEST_TILE ? WIDEST_TILE : next_share(vecs_left, TILE_VECS);
        int last_lanes = left < vecs * LANES ? (int)left - (vecs - 1) * LANES : LANES;
        switch (vecs) {
        case 1: multiply_strip(p, column, last_lanes, 1); break;
        case 2: multiply_strip(p, column, last_lanes, 2); break;
#if WIDEST_TILE == 4
        case 3: multiply_strip(p, column, last_lanes, 3); break;
#endif
        default: multiply_strip(p, column, last_lanes, WIDEST_TILE);
        }
        column += vecs * LANES;
    }
}

INLINE void pair_tile(const vec *a, const vec *b, ptrdiff_t stride, ptrdiff_t vecs, vec *sums,
                      ptrdiff_t sums_row, const int rows, const int columns) {
    for (int part = 0; part < LINE_VECS; part++) {
        vec sum[TILE_ROWS][MOST_TILE_VECS], across[MOST_TILE_VECS];
        UNROLL for (int i = 0; i < rows; i++)
            UNROLL for (int j = 0; j < columns; j++) sum[i][j] = splat(0);
        ptrdiff_t v = part;
        do {
            UNROLL for (int j = 0; j < columns; j++) across[j] = b[j * stride + v];
            UNROLL for (int i = 0; i < rows; i++) {
                vec down = a[i * stride + v];
                UNROLL for (int j = 0; j < columns; j++)
                    sum[i][j] = mul_add(down, across[j], sum[i][j]);
            }
            v += LINE_VECS;
        } while (v < vecs);
        vec *to = sums + part;
        UNROLL for (int i = 0; i < rows; i++, to += sums_row)
            UNROLL for (int j = 0; j < columns; j++) to[j * LINE_VECS] += sum[i][j];
    }
}

INLINE void pair_strip(const vec *a, const vec *b, ptrdiff_t columns, ptrdiff_t stride,
                       ptrdiff_t vecs, vec *sums, const int rows) {
    ptrdiff_t j = 0;
    for (; rows == 1 && j + MOST_TILE_VECS <= columns; j += MOST_TILE_VECS)
        pair_tile(a, b + j * stride, stride, vecs, sums + j * LINE_VECS, 0, 1, MOST_TILE_VECS);
    while (j < columns) {
        const vec *next = b + j * stride;
        vec *to = sums + j * LINE_VECS;
        ptrdiff_t sums_row = columns * LINE_VECS;
        int share = next_share(columns - j, TILE_VECS);
        switch (share) {
        case 1: pair_tile(a, next, stride, vecs, to, sums_row, rows, 1); break;
#if TILE_VECS == 4
        case 2: pair_tile(a, next, stride, vecs, to, sums_row, rows, 2); break;
        case 3: pair_tile(a, next, stride, vecs, to, sums_row, rows, 3); break;
#endif
        default: pair_tile(a, next, stride, vecs, to, sums_row, rows, TILE_VECS);
        }
        j += share;
    }
}

/* Adds the products of row i of a and row j of b, lane by lane, to line (i, j) of `sums`.
 * Rows are `stride` vectors apart and `vecs` long: one whole line or more. */
NOINLINE void multiply_pairs(const vec *a, ptrdiff_t rows, const vec *b, ptrdiff_t columns,
                             ptrdiff_t stride, ptrdiff_t vecs, vec *sums) {
    for (ptrdiff_t i = 0; i < rows;) {
        const vec *next = a + i * stride;
        vec *to = sums + i * columns * LINE_VECS;
        int share = next_share(rows - i, TILE_ROWS);
        switch (share) {
        case 1: pair_strip(next, b, columns, stride, vecs, to, 1); break;
        case 2: pair_strip(next, b, columns, stride, vecs, to, 2); break;
        case 3: pair_strip(next, b, columns, stride, vecs, to, 3); break;
        case 4: pair_strip(next, b, columns, stride, vecs, to, 4); break;
        case 5: pair_strip(next, b, columns, stride, vecs, to, 5); break;
        default: pair_strip(next, b, columns, stride, vecs, to, 6);
        }
        i += share;
    }
}

/* A square is transposed by swapping the off-diagonal blocks of each size. On AVX2 that takes half
 * the instructions of interleaving, whose shuffles all cross the halves of a register. */
#define UPPER_ROW(i, size) ((i) & (size) ? (i) - (size) + LANES : (i))
#define LOWER_ROW(i, size) ((i) & (size) ? (i) + LANES : (i) + (size))
#define SWAP_BLOCKS(square, size)                                                   \
    UNROLL for (int i = 0; i < LANES; i++) {                                        \
        if (i & (size)) continue;                                                   \
        vec upper = square[i], lower = square[i + (size)];                          \
        square[i] = SHUFFLE(upper, lower, UPPER_ROW, size);                         \
        square[i + (size)] = SHUFFLE(upper, lower, LOWER_ROW, size);                \
    }

INLINE void transpose_square(const real *from, ptrdiff_t from_row, ptrdiff_t rows, real *to,
                             ptrdiff_t to_row) {
    vec square[LANES];
    UNROLL for (int i = 0; i < LANES; i++)
        square[i] = i < rows ? *(const vec *)(from + i * from_row) : splat(0);
#if LANES > 1
    SWAP_BLOCKS(square, 1)
#endif
#if LANES > 2
    SWAP_BLOCKS(square, 2)
#endif
#if LANES > 4
    SWAP_BLOCKS(square, 4)
#endif
#if LANES > 8
    SWAP_BLOCKS(square, 8)
#endif
    UNROLL for (int i = 0; i < LANES; i++) *(vec *)(to + i * to_row) = square[i];
}

/* to(j, i) = from(i, j). `from` is read, and `to` is written, up to whole squares of LANES:
 * rows beyond `rows` are not read, and count as zeros. */
NOINLINE void transpose(const real *from, ptrdiff_t from_row, ptrdiff_t rows, ptrdiff_t columns,
                        real *to, ptrdiff_t to_row) {
    for (ptrdiff_t i = 0; i < rows; i += LANES)
        for (ptrdiff_t j = 0; j < columns; j += LANES) {
            const real *source = from + i * from_row + j;
            if (rows - i >= LANES)
                transpose_square(source, from_row, LANES, to + j * to_row + i, to_row);
            else
                transpose_square(source, from_row, rows - i, to + j * to_row + i, to_row);
        }
}

#endif
