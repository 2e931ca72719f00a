# The methods, written plainly in R. The reference files and the benchmarks use them.

standardize <- function(x) (x - mean(x)) / sd(as.vector(x))

svr_weights <- function(signature, mixture, nu, tolerance = 1e-3) {
  model <- e1071::svm(signature, mixture, type = "nu-regression", kernel = "linear",
                      nu = nu, cost = 1, scale = FALSE, tolerance = tolerance)
  drop(t(model$coefs) %*% model$SV)
}

# Both tables are standardised already.
best_fractions <- function(signature, mixture, tolerance = 1e-3) {
  fits <- sapply(c(0.25, 0.5, 0.75), function(nu) {
    weights <- pmax(svr_weights(signature, mixture, nu, tolerance), 0)
    fractions <- weights / sum(weights)
    fitted <- drop(signature %*% fractions)
    c(fractions, Correlation = cor(fitted, mixture),
      RMSE = sqrt(mean((fitted - mixture)^2)), nu = nu)
  })
  fits[, order(fits["RMSE", ])[1]]
}

# theta.ml stops after `limit` steps, short of the maximum for a gene near Poisson.
own_theta <- function(y, log_total, limit = 10) {
  fit <- glm(y ~ log_total, family = poisson)
  as.numeric(suppressWarnings(MASS::theta.ml(y, fitted(fit), limit = limit)))
}

smooth_theta <- function(m, theta) {
  variance <- 10^fitted(loess(log10(m + m^2 / theta) ~ log10(m), span = 0.33, surface = "direct"))
  ifelse(variance > m, pmax(m^2 / (variance - m), 0.01), 1e5)
}

nb_residuals <- function(y, log_total, theta) {
  mu <- fitted(suppressWarnings(glm(y ~ log_total, family = MASS::negative.binomial(theta))))
  pmin(pmax((y - mu) / sqrt(mu + mu^2 / theta), -30), 30)
}

diffusion_map <- function(distances) {
  n_values <- min(50, nrow(distances) %/% 2)
  capture.output(map <- diffusionMap::diffuse(distances, neigen = n_values, delta = 0))
  map
}

correlation_distances <- function(cells, use = "everything") 1 - cor(t(cells), use = use)

jaccard_edges <- function(points, k) {
  distances <- as.matrix(dist(points))
  diag(distances) <- Inf
  is_neighbor <- t(apply(distances, 1, rank)) <= k
  shared <- is_neighbor %*% t(is_neighbor)
  pairs <- which(shared > 0 & upper.tri(shared), arr.ind = TRUE)
  data.frame(a = pairs[, 1], b = pairs[, 2], weight = shared[pairs] / (2 * k - shared[pairs]))
}
