# Usage: Rscript make.R deconvolution|singlecell
source("methods.R")
set.seed(1)

save_table <- function(x, name) {
  x <- as.data.frame(x)
  write.table(signif(x, 10), paste0(name, ".tsv"), sep = "\t", quote = FALSE, col.names = NA)
}

named <- function(x, rows, columns) {
  dimnames(x) <- list(paste0(rows, seq_len(nrow(x))), paste0(columns, seq_len(ncol(x))))
  x
}

deconvolution <- function() {
  signature <- named(round(exp(rnorm(80, 4) + matrix(rnorm(320), 80)), 2), "gene", "type")
  mixed <- signature %*% prop.table(matrix(rexp(20), 4), 2) * exp(rnorm(400, sd = 0.2))
  mixtures <- named(round(mixed, 2), "gene", "sample")
  save_table(signature, "signature")
  save_table(mixtures, "mixtures")
  signature <- standardize(signature)
  mixtures <- apply(mixtures, 2, standardize)
  save_table(cbind(signature, mixtures), "standardized")
  # libsvm's usual tolerance stops well short of the optimum.
  for (nu in c(0.25, 0.5, 0.75)) {
    weights <- apply(mixtures, 2, svr_weights, signature = signature, nu = nu, tolerance = 1e-9)
    save_table(t(weights), paste0("weights_", nu))
  }
  save_table(t(apply(mixtures, 2, best_fractions, signature = signature, tolerance = 1e-9)), "fractions")

  tied <- named(matrix(rnbinom(160, size = 1, mu = 4), 40) + 0, "gene", "sample")
  save_table(tied, "tied")
  save_table(named(preprocessCore::normalize.quantiles(tied), "gene", "sample"), "tied_normalized")
  c("e1071", "preprocessCore")
}

singlecell <- function() {
  type <- rep(1:3, c(60, 40, 20))
  level <- exp(rnorm(200, 0.5) + matrix(rnorm(600, sd = 0.5), 200))
  mu <- t(level[, type]) * exp(rnorm(120, sd = 0.3))
  counts <- named(matrix(rnbinom(length(mu), size = 3, mu = mu), 120), "cell", "gene")
  save_table(counts, "counts")
  log_total <- log(rowSums(counts))
  kept <- counts[, colSums(counts > 0) >= 3]
  theta <- smooth_theta(colMeans(kept), apply(kept, 2, own_theta, log_total = log_total, limit = 40))
  residuals <- sapply(seq_along(theta), function(g) nb_residuals(kept[, g], log_total, theta[g]))
  dimnames(residuals) <- dimnames(kept)
  save_table(cbind(theta = theta, rms = sqrt(colMeans(residuals^2))), "genes")
  save_table(residuals[, 1:10], "residuals")

  cells <- log1p(counts)
  gappy <- replace(cells, counts == 7, NA)
  distances <- list(
    correlation = correlation_distances(cells),
    gappy = correlation_distances(gappy, "pairwise.complete.obs"),
    euclidean = as.matrix(dist(cells))
  )
  for (name in names(distances)) {
    map <- diffusion_map(distances[[name]])
    save_table(distances[[name]][, 1:3], paste0(name, "_distances"))
    save_table(cbind(eigenvalue = map$eigenvals, epsilon = map$epsilon), paste0(name, "_spectrum"))
    save_table(map$X[, 1:5], paste0(name, "_coordinates"))
  }

  edges <- jaccard_edges(scale(diffusion_map(distances$correlation)$X[, 1:5]), 9)
  graph <- igraph::graph_from_data_frame(edges, directed = FALSE)
  save_table(edges, "edges")
  save_table(cbind(modularity = replicate(20, max(igraph::cluster_louvain(graph)$modularity))), "modularity")
  c("diffusionMap", "igraph", "MASS")
}

part <- commandArgs(trailingOnly = TRUE)
packages <- list(deconvolution = deconvolution, singlecell = singlecell)[[part]]()
versions <- sapply(packages, function(name) as.character(packageVersion(name)))
writeLines(c(R.version.string, paste(packages, versions)), paste0("versions_", part, ".txt"))
