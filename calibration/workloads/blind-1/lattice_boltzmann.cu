// Pulls the nine populations from the neighbouring cells of a periodic lattice, then relaxes them towards
// equilibrium (BGK). Solid cells bounce them back.
extern "C" __global__ void stream_collide(float* __restrict__ f_next, const float* __restrict__ f,
                                          const unsigned char* __restrict__ solid, int nx, int ny, float omega) {
    const int ex[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, ey[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    const int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    if (x >= nx) return;
    int cells = nx * ny, cell = y * nx + x;

    float in[9];
#pragma unroll
    for (int q = 0; q < 9; q++) in[q] = f[q * cells + (y - ey[q] + ny) % ny * nx + (x - ex[q] + nx) % nx];

    if (solid[cell]) {
#pragma unroll
        for (int q = 0; q < 9; q++) f_next[q * cells + cell] = in[opposite[q]];
        return;
    }
    float density = 0.0f, ux = 0.0f, uy = 0.0f;
#pragma unroll
    for (int q = 0; q < 9; q++) {
        density += in[q];
        ux += ex[q] * in[q];
        uy += ey[q] * in[q];
    }
    ux /= density;
    uy /= density;
    float rest = 1.0f - 1.5f * (ux * ux + uy * uy);
#pragma unroll
    for (int q = 0; q < 9; q++) {
        float weight = q == 0 ? 4.0f / 9 : q < 5 ? 1.0f / 9 : 1.0f / 36;
        float along = 3.0f * (ex[q] * ux + ey[q] * uy);
        float equilibrium = weight * density * (rest + along + 0.5f * along * along);
        f_next[q * cells + cell] = in[q] + omega * (equilibrium - in[q]);
    }
}
