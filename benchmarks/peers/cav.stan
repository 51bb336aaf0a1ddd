// State 4 is death, whose time is exact. Each distinct interval takes one exponential.
data {
  int T, V;
  vector[V] intervals;
  array[T] int interval, origin, arrival;
  real prior_rate;
}
parameters {
  vector<lower=0>[7] q;
}
model {
  matrix[3, 3] alive = [[-q[1] - q[2], q[1], 0],
                        [q[3], -q[3] - q[4] - q[5], q[4]],
                        [0, q[6], -q[6] - q[7]]];
  vector[3] dying = [q[2], q[5], q[7]]';
  array[V] matrix[3, 3] P;
  vector[T] terms;
  for (v in 1:V) {
    P[v] = matrix_exp(alive * intervals[v]);
  }
  for (t in 1:T) {
    terms[t] = arrival[t] == 4 ? P[interval[t], origin[t]] * dying
                               : P[interval[t], origin[t], arrival[t]];
  }
  q ~ exponential(prior_rate);
  target += sum(log(terms));
}
