// The kernels of this folder in C, with the same loops and the same division of work.
#include <stdint.h>

void saxpy(float a, const float *restrict x, float *restrict y, int64_t n) {
#pragma omp parallel for schedule(static)
  for (int64_t i = 0; i < n; i++) y[i] = a * x[i] + y[i];
}

void stencil(const float *restrict in, float *restrict out, int64_t n) {
#pragma omp parallel for schedule(static)
  for (int64_t y = 1; y < n - 1; y++)
    for (int64_t x = 1; x < n - 1; x++) {
      const float *at = &in[y * n + x];
      out[y * n + x] = (at[0] + at[-n] + at[n] + at[-1] + at[1]) * 0.2f;
    }
}

void matmul(const float *restrict a, const float *restrict b, float *restrict c, int64_t n) {
  enum { TILE = 64 };
#pragma omp parallel for collapse(2) schedule(static)
  for (int64_t i0 = 0; i0 < n; i0 += TILE)
    for (int64_t j0 = 0; j0 < n; j0 += TILE)
      for (int64_t k0 = 0; k0 < n; k0 += TILE)
        for (int64_t i = i0; i < i0 + TILE; i++)
          for (int64_t k = k0; k < k0 + TILE; k++) {
            float aik = a[i * n + k];
            for (int64_t j = j0; j < j0 + TILE; j++) c[i * n + j] += aik * b[k * n + j];
          }
}

void mandelbrot(int32_t limit, int32_t *restrict out, int64_t n) {
  double pitch = 3.0 / n;
#pragma omp parallel for schedule(static, 1)
  for (int64_t y = 0; y < n; y++)
    for (int64_t x = 0; x < n; x++) {
      double cr = -2.0 + x * pitch, ci = -1.5 + y * pitch, r = 0, i = 0;
      int32_t k = 0;
      for (; k < limit && r * r + i * i <= 4.0; k++) {
        double next_r = r * r - i * i + cr;
        i = (r + r) * i + ci;
        r = next_r;
      }
      out[y * n + x] = k;
    }
}

// A function of its own, since gcc's outlined regions lose `restrict`.
static __attribute__((noinline)) void add_row(const float *restrict a, const float *restrict tile,
                                              float *restrict c) {
  for (int k = 0; k < 32; k++)
    for (int j = 0; j < 32; j++) c[j] += a[k] * tile[k * 32 + j];
}

void matmul_shared(const float *restrict a, const float *restrict b, float *restrict c, int64_t n) {
  enum { TILE = 32 };
  float tile[TILE][TILE];
#pragma omp parallel
  for (int64_t j0 = 0; j0 < n; j0 += TILE)
    for (int64_t k0 = 0; k0 < n; k0 += TILE) {
#pragma omp for schedule(static)
      for (int64_t k = 0; k < TILE; k++)
        for (int64_t j = 0; j < TILE; j++) tile[k][j] = b[(k0 + k) * n + j0 + j];
#pragma omp for schedule(static)
      for (int64_t i = 0; i < n; i++) add_row(&a[i * n + k0], tile[0], &c[i * n + j0]);
    }
}
