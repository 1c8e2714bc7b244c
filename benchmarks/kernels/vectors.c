// The kernels of vectors.mlir.
enum { N = 512 };
typedef float row __attribute__((vector_size(32), aligned(4)));

void contract(float (*restrict a)[N], float (*restrict b)[N], float (*restrict c)[N]) {
  for (int i = 0; i < N; i += 4)
    for (int j = 0; j < N; j += 16) {
      row sums[4][2] = {};
      for (int k = 0; k < N; k++)
        for (int r = 0; r < 4; r++)
          for (int h = 0; h < 2; h++) sums[r][h] += a[i + r][k] * *(row *)&b[k][j + 8 * h];
      for (int r = 0; r < 4; r++)
        for (int h = 0; h < 2; h++) *(row *)&c[i + r][j + 8 * h] = sums[r][h];
    }
}

void transpose(float (*restrict a)[N], float (*restrict b)[N], float (*restrict c)[N]) {
  for (int i = 0; i < N; i += 8)
    for (int j = 0; j < N; j += 8)
      for (int x = j; x < j + 8; x++)
        for (int y = i; y < i + 8; y++) c[x][y] = a[y][x];
}

void shared_loop(float (*restrict a)[N], float (*restrict b)[N], float (*restrict c)[N]) {
#pragma omp parallel for
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) c[i][j] = a[i][j] * b[i][j];
}
