# The harness runs: Rscript ets.R HISTORIES FORECASTS HORIZON PERIOD LEVELS
suppressMessages(library(forecast))

arguments <- commandArgs(trailingOnly = TRUE)
histories <- read.csv(arguments[1])
horizon <- as.integer(arguments[3])
period <- as.integer(arguments[4])
levels <- if (length(arguments) > 4) strsplit(arguments[5], ",")[[1]] else character()

forecast_one <- function(rows) {
  set.seed(rows$seed[1])
  fit <- ets(ts(rows$y, frequency = period))
  point <- as.numeric(forecast(fit, h = horizon, PI = FALSE)$mean)
  result <- data.frame(series = rows$series[1], step = 1:horizon, forecast = point, model = fit$method)
  for (level in levels) {
    p <- as.numeric(level)
    bound <- point
    if (p != 0.5) {
      interval <- forecast(fit, h = horizon, level = abs(200 * p - 100))
      bound <- as.numeric(if (p < 0.5) interval$lower else interval$upper)
    }
    result[[paste0("q", level)]] <- bound
  }
  result
}

forecasts <- do.call(rbind, lapply(split(histories, histories$series), forecast_one))
write.csv(forecasts, arguments[2], row.names = FALSE)
