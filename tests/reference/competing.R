# Record what R makes of a simulated cohort with competing events: Rscript competing.R
library(survival)
library(riskRegression)
library(prodlim)
set.seed(1)
n <- 400
horizon <- 24.5
d <- data.frame(
  x = round(rnorm(n), 2), stage = sample(c("I", "II", "III"), n, TRUE, c(0.5, 0.3, 0.2)),
  late = rbinom(n, 1, 0.4), marker = round(rlnorm(n), 2)
)
# Whole months, so that all three ends tie. The late patients are followed for less time.
to_event <- ceiling(rexp(n, exp(0.7 * d$x + 0.8 * (d$stage == "III")) / 60))
to_other <- ceiling(rexp(n, exp(0.5 * d$x) / 70))
to_loss <- ceiling(runif(n, 0, ifelse(d$late == 1, 35, 120)))
d$time <- pmin(to_event, to_other, to_loss)
d$end <- ifelse(to_event == d$time, 1, ifelse(to_other == d$time, 2, 0))
d$marker[1:30] <- NA
d$risk <- round(plogis(d$x + (d$stage == "III") - 1), 6)

tight <- coxph.control(eps = 1e-11)
cox <- function(terms, data = d) coxph(reformulate(terms, "Surv(time, end == 1)"), data, control = tight)
slopes <- function(fit) summary(fit)$coefficients[, c("coef", "se(coef)"), drop = FALSE]
features <- c("x", "stage", "late", "marker")
filled <- transform(d, marker = ifelse(is.na(marker), mean(marker, na.rm = TRUE), marker))
ratios <- cbind(do.call(rbind, lapply(lapply(features, cox), slopes)), slopes(cox(features, filled)))
colnames(ratios) <- c("slope", "error", "adjusted_slope", "adjusted_error")

incidence <- function(data) summary(survfit(Surv(time, factor(end)) ~ 1, data), times = horizon)$pstate[2]
# Losses come a little later, so that on one day the events come first.
apart <- transform(d, time = time + 0.25 * (end == 0))
scored <- function(formula) {
  Score(list(d$risk), formula, apart, times = horizon, cause = 1, se.fit = FALSE, null.model = FALSE)
}
pooled <- scored(Hist(time, end) ~ 1)
weigh <- function(part) nrow(part) * proportions(drop(rttright(Surv(time, end > 0) ~ 1, part, times = horizon)))
d$weight <- unsplit(lapply(split(d, d$late), weigh), d$late)
event <- d$end == 1 & d$time <= horizon
known <- cbind(d, event = as.integer(event), until = ifelse(event, d$time, 99))[d$weight > 0, ]
scores <- c(
  horizon = horizon,
  pooled_event_rate = incidence(d),
  pooled_auc = pooled$AUC$score$AUC,
  pooled_brier = pooled$Brier$score$Brier,
  event_rate = weighted.mean(sapply(split(d, d$late), incidence), table(d$late)),
  auc = concordance(event ~ risk, known, weights = weight)$concordance,
  brier = weighted.mean((event - d$risk)^2, d$weight),
  concordance = concordance(Surv(until, event) ~ risk, known, weights = weight, reverse = TRUE)$concordance
)

record <- function(table, name) write.table(table, name, sep = "\t", quote = FALSE, col.names = NA)
record(transform(d, weight = signif(weight, 10)), "competing.tsv")
record(signif(ratios, 10), "competing_ratios.tsv")
record(data.frame(value = signif(scores, 10)), "competing_scores.tsv")
versions <- sapply(c("survival", "riskRegression"), function(name) paste(name, packageVersion(name)))
writeLines(c(R.version.string, versions), "versions_competing.txt")
