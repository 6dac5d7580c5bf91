# Writes shops.rds: 12 made-up rows with each of R's usual column types. Run: Rscript make_fixture.R
shops <- tibble::tibble(
  shop = rep(bit64::as.integer64(c("9007199254740993", "9007199254740994", "9007199254740995")), 4),
  day = rep(as.Date("2024-03-09") + 0:3, each = 3),
  # 22:30 in New York is the next day in UTC, and the clocks change on 10 March.
  closed = as.POSIXct(paste(day, "22:30:00"), tz = "America/New_York"),
  wait = as.difftime(c(5, 10, 15, 20, NA, 30, 35, 40, 45, 50, 55, 90), units = "mins"),
  weather = factor(rep(c("dry", "wet", NA, "dry"), 3), levels = c("wet", "dry", "snow")),
  size = factor(rep(c("small", "medium", "large"), 4), levels = c("small", "medium", "large"), ordered = TRUE),
  region = haven::labelled(c(1, 2, 1, 1, 2, 9, 1, 2, 2, 1, 2, 2), c(North = 1, South = 2, Refused = 9), label = "Region"),
  chain = bit64::as.integer64(c(7, -3, NA, 7, -3, 0, 7, -3, 0, 7, -3, 0)),
  staff = c(3L, 4L, NA, 2L, 5L, 3L, 4L, 4L, 2L, 6L, 3L, 5L),
  holiday = c(TRUE, FALSE, NA, FALSE, FALSE, TRUE, FALSE, TRUE, FALSE, FALSE, TRUE, FALSE),
  town = rep(c("Z\u00fcrich", "Bern", NA), 4),
  offer = haven::labelled(c(1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 1, 0), c(Control = 0, Coupon = 1)),
  sales = c(14, 9.5, 7, 10.5, 15, 8.5, 13, 9, 11.5, 10, 16, 6.5)
)
saveRDS(shops, "shops.rds")
