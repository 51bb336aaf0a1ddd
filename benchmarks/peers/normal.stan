data {
  int T;
  row_vector[T] y;
}
parameters {
  simplex[3] initial;
  row_stochastic_matrix[3, 3] transition;
  vector[3] mu;
  vector<lower=0>[3] sigma;
}
model {
  matrix[3, T] logs;
  for (k in 1:3) {
    logs[k] = -0.5 * square((y - mu[k]) / sigma[k]) - log(sigma[k]);
  }
  mu ~ normal(0, 4);
  sigma ~ lognormal(0, 1.25);
  target += hmm_marginal(logs, transition, initial);
}
