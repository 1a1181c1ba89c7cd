# The CPU seconds of one of the 108 fits that `boost` makes of a long monthly M3 series.
suppressMessages(library(mboost))
set.seed(1)
data <- data.frame(embed(as.numeric(arima.sim(list(ar = 0.6), 100)), 6))
pairs <- combn(2:6, 2)
terms <- sprintf("bbs(X%d, X%d, knots = 5, df = 4, center = TRUE)", pairs[1, ], pairs[2, ])
fit <- function() mboost(reformulate(terms, "X1"), data, control = boost_control(mstop = 100))
invisible(fit())
cat(sum(system.time(for (i in 1:10) fit())[1:2]) / 10)
