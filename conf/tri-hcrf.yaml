# A hidden CRF from triphones, which has more weights and so learns its speech by heart sooner.
epochs: 4
