# Record what R's survival package makes of a simulated cohort: Rscript follow_up.R
library(survival)
set.seed(1)
n <- 200
horizon <- 24.5
x <- rnorm(n)
# Whole months, so that events and losses tie.
to_event <- ceiling(rexp(n, exp(x) / 40))
to_loss <- ceiling(runif(n, 0, 70))
d <- data.frame(time = pmin(to_event, to_loss), observed = as.integer(to_event <= to_loss), x = x)

fit <- coxph(Surv(time, observed) ~ x, d)
d$risk <- 1 - drop(summary(survfit(fit, newdata = d), times = horizon)$surv)
weight <- drop(rttright(Surv(time, observed) ~ 1, d, times = horizon))
d$weight <- weight / mean(weight)
d$event <- as.integer(d$observed == 1 & d$time <= horizon)
brier <- function(risk) weighted.mean((d$event - risk)^2, d$weight)
rate <- 1 - summary(survfit(Surv(time, observed) ~ 1, d), times = horizon)$surv
scores <- c(
  horizon = horizon,
  event_rate = rate,
  auc = concordance(event ~ risk, d[d$weight > 0, ], weights = weight)$concordance,
  brier = brier(d$risk),
  brier_skill = 1 - brier(d$risk) / brier(rate)
)

record <- function(table, name) write.table(table, name, sep = "\t", quote = FALSE, col.names = NA)
record(signif(d[c("time", "observed", "risk", "weight")], 10), "follow_up.tsv")
record(data.frame(value = signif(scores, 10)), "follow_up_scores.tsv")
writeLines(c(R.version.string, paste("survival", packageVersion("survival"))), "versions_clinical.txt")
