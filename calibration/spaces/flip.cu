extern "C" __global__ void flip(float* __restrict__ out, const float* __restrict__ in, int side) {
    __shared__ float tile[TILE][TILE + PAD];
    int x = blockIdx.x * TILE, y = blockIdx.y * TILE;
    for (int row = threadIdx.y; row < TILE; row += BY)
        for (int col = threadIdx.x; col < TILE; col += BX) tile[row][col] = in[(y + row) * side + x + col];
    __syncthreads();
    for (int row = threadIdx.y; row < TILE; row += BY)
        for (int col = threadIdx.x; col < TILE; col += BX) out[(x + row) * side + y + col] = tile[col][row];
}
