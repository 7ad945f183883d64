"""What users see: charts, the page and the terminal display. Nothing here measures anything."""
