/* A port of the three-layer gradient, as `twinprop grade` runs it: one case in, one gradient out.
 *
 *     cc examples/three_layer.c -o port -lm && twinprop grade port --network three-layer
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double *numbers(int count) {
    double *values = malloc(count * sizeof(double));
    for (int n = 0; n < count; n++)
        if (scanf("%lf", &values[n]) != 1) exit(1);
    return values;
}

static void layer(const double *weights, const double *in, int inputs, double *out, int outputs) {
    for (int j = 0; j < outputs; j++) {
        double z = 0;
        for (int i = 0; i < inputs; i++) z += weights[j * inputs + i] * in[i];
        out[j] = 1 / (1 + exp(-z));
    }
}

int main(void) {
    int I, J, K;
    if (scanf("%d %d %d", &I, &J, &K) != 3) return 1;
    double *wih = numbers(J * I), *who = numbers(K * J), *x = numbers(I), *t = numbers(K);
    double h[J], o[K], delta[K];

    layer(wih, x, I, h, J);
    layer(who, h, J, o, K);
    for (int k = 0; k < K; k++) delta[k] = (o[k] - t[k]) * o[k] * (1 - o[k]);

    for (int j = 0; j < J; j++) {
        double back = 0;
        for (int k = 0; k < K; k++) back += who[k * J + j] * delta[k];
        for (int i = 0; i < I; i++) printf("%g ", back * h[j] * (1 - h[j]) * x[i]);
    }
    for (int k = 0; k < K; k++)
        for (int j = 0; j < J; j++) printf("%g ", delta[k] * h[j]);
    return 0;
}
