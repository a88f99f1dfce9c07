"""From run folders to tables, figures and one page. `report.report` is the way in."""
