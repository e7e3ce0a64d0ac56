"""The leaderboard, under the name by which `dcf benchmark` imports it."""

from dcf.report.pages.leaderboard import leaderboard_page as leaderboard_page
