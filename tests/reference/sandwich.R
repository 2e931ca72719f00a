# clubSandwich's CR2 standard errors and Satterthwaite degrees of freedom, for a simulated study.
library(clubSandwich)
set.seed(0)
visits <- c(3, 3, 2, 3, 1, 3, 3, 2, 3, 3, 3, 2, 3)
study <- data.frame(subject = rep(seq_along(visits), visits), visit = letters[sequence(visits)])
study$arm <- ifelse(study$subject > 9, "treated", "placebo")
study$dose <- round(rlnorm(nrow(study)), 2)
study$age <- round(rnorm(length(visits), 50, 10))[study$subject]
noise <- rnorm(nrow(study)) * ifelse(study$arm == "treated", 2, 1)
study$y <- round(rnorm(length(visits))[study$subject] + noise, 3)

record <- function(design, formula, terms, cluster = study$subject) {
  fit <- lm(formula, study)
  tests <- coef_test(fit, "CR2", cluster = cluster, coefs = grep(terms, names(coef(fit)), value = TRUE))
  data.frame(design, effect = tests$beta, error = tests$SE, degrees = tests$df_Satt)
}
answers <- rbind(
  record("unequal groups", y ~ arm + age, "^arm", seq_len(nrow(study))),
  record("trait", y ~ dose + visit, "^dose", seq_len(nrow(study))),
  record("visits within arms", y ~ arm + visit + age, "^arm"),
  record("paired", y ~ visit + dose + factor(subject), "^visit"),
  record("trait within subjects", y ~ dose + factor(subject), "^dose"),
  record("interaction", y ~ visit + I(arm == "treated" & visit == "b") +
    I(arm == "treated" & visit == "c") + factor(subject), "^I"),
  record("interaction of a trait", y ~ age * arm, ":")
)
write.table(study, "sandwich_study.tsv", sep = "\t", quote = FALSE, col.names = NA)
write.table(answers, "sandwich.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
