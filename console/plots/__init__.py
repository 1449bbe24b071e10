"""The data of plots, which the report and the live pages share."""
