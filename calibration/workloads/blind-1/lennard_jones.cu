// Force and potential energy of each atom in a periodic box. Entry k of all neighbour lists is stored together.
struct __align__(16) Vector {
    double x, y, z, w;
};

__device__ double nearest_image(double d, double box, double inverse_box) { return d - box * rint(d * inverse_box); }

extern "C" __global__ void lennard_jones(Vector* __restrict__ forces, const Vector* __restrict__ positions,
                                         const int* __restrict__ neighbours, const int* __restrict__ counts, int atoms,
                                         double box, double cutoff_squared) {
    int atom = blockIdx.x * blockDim.x + threadIdx.x;
    if (atom >= atoms) return;
    Vector self = positions[atom], total = {0.0, 0.0, 0.0, 0.0};
    double inverse_box = 1.0 / box;
    for (int k = 0, count = counts[atom]; k < count; k++) {
        int j = neighbours[k * atoms + atom];
        if (j == atom) continue;
        Vector other = positions[j];
        double dx = nearest_image(self.x - other.x, box, inverse_box);
        double dy = nearest_image(self.y - other.y, box, inverse_box);
        double dz = nearest_image(self.z - other.z, box, inverse_box);
        double r2 = dx * dx + dy * dy + dz * dz;
        if (r2 < cutoff_squared) {
            double inverse2 = 1.0 / r2, inverse6 = inverse2 * inverse2 * inverse2;
            double scale = 48.0 * inverse6 * (inverse6 - 0.5) * inverse2;
            total.x += scale * dx;
            total.y += scale * dy;
            total.z += scale * dz;
            total.w += 2.0 * inverse6 * (inverse6 - 1.0);
        }
    }
    forces[atom] = total;
}
