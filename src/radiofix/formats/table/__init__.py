"""From CSV, workbooks and Parquet to scans: sheets, the roles of their columns, and long and wide layouts."""
