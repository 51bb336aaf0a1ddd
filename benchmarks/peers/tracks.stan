// Two states with Gamma steps and von Mises turns. Every sequence has T steps and starts at hour 0.
data {
  int S, T, J;
  matrix[24, J] basis;
  vector[S * T] y, angle;
}
transformed data {
  vector[S * T] log_y = log(y), cosine = cos(angle), sine = sin(angle);
}
parameters {
  simplex[2] initial;
  vector<lower=0>[2] mu, sigma, kappa, sd_id, sd_hour;
  vector<lower=-2, upper=-2 + 2 * pi()>[2] direction;
  vector[2] intercept;
  matrix[2, S] z_id;
  matrix[2, J] z_hour;
}
model {
  mu ~ lognormal(0.5, 3);
  sigma ~ student_t(3, 0, 3);
  kappa ~ lognormal(0, 2);
  intercept ~ student_t(5, -1.6, 2.5);
  sd_id ~ student_t(3, 0, 1.25);
  sd_hour ~ student_t(3, 0, 1.25);
  to_vector(z_id) ~ std_normal();
  to_vector(z_hour) ~ std_normal();

  array[2] vector[S * T] density;
  array[2] vector[24] daily;
  for (k in 1:2) {
    real rate = mu[k] / square(sigma[k]), shape = mu[k] * rate;
    real level = shape * log(rate) - lgamma(shape) - log_modified_bessel_first_kind(0, kappa[k]);
    density[k] = exp(level + (shape - 1) * log_y - rate * y
                     + kappa[k] * cos(direction[k]) * cosine + kappa[k] * sin(direction[k]) * sine);
    daily[k] = intercept[k] + basis * (sd_hour[k] * z_hour[k]');
  }
  for (s in 1:S) {
    vector[24] up = inv_logit(daily[1] + sd_id[1] * z_id[1, s]);
    vector[24] down = inv_logit(daily[2] + sd_id[2] * z_id[2, s]);
    vector[T] totals;
    real first = initial[1];
    for (t in 1:T) {
      int i = (s - 1) * T + t, hour = (t - 1) % 24 + 1;
      real own = first * density[1, i];
      totals[t] = own + (1 - first) * density[2, i];
      first = down[hour] + own / totals[t] * (1 - up[hour] - down[hour]);
    }
    target += sum(log(totals));
  }
}
