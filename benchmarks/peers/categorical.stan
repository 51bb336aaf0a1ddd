data {
  int N, T;
  array[N + 1] int offsets;
  array[T] int y;
}
parameters {
  simplex[3] initial;
  row_stochastic_matrix[3, 3] transition;
  row_stochastic_matrix[3, 6] emission;
}
model {
  matrix[3, 6] logs = log(emission);
  for (n in 1:N) {
    target += hmm_marginal(logs[:, y[offsets[n] + 1:offsets[n + 1]]], transition, initial);
  }
}
