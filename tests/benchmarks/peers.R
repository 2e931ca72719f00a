# Usage: Rscript peers.R JOB FOLDER. Prints the seconds taken and the peak memory.
source("../reference/methods.R")
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  path <- file.path(arguments[2], name)
  matrix(scan(path, quiet = TRUE), ncol = length(scan(path, nlines = 1, quiet = TRUE)), byrow = TRUE)
}
timed <- function(package, job) {
  loadNamespace(package)
  cat(system.time(answer <- job)[["elapsed"]], "\n")
  write.table(answer, file.path(arguments[2], "answer"), row.names = FALSE, col.names = FALSE)
  cat(grep("VmHWM", readLines("/proc/self/status"), value = TRUE), "\n")
}

switch(arguments[1],
  svr = {
    signature <- standardize(read("signature"))
    mixtures <- apply(read("mixtures"), 2, standardize)
    timed("e1071", t(apply(mixtures, 2, best_fractions, signature = signature)))
  },
  glm = {
    counts <- read("counts")
    log_total <- log(read("totals")[, 1])
    theta <- read("theta")[, 1]
    # A sample of genes cannot be smoothed as the whole would be, so θ is given for step 3.
    timed("MASS", sapply(seq_along(theta), function(g) {
      own_theta(counts[, g], log_total)
      nb_residuals(counts[, g], log_total, theta[g])
    }))
  },
  diffusion = {
    cells <- read("cells")
    timed("diffusionMap", diffusion_map(correlation_distances(cells))$eigenvals)
  }
)
