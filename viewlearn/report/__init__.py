"""`report.html`: one self-contained page of sections, each with text, a table, plots or pictures."""
