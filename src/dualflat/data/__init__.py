"""The one place where cells become numbers, for files, frames and arrays alike.

A `Table` has columns of `Cells`. A `Tally` of each settles its `Field`, and the fields make the
`Schema` that a model keeps. It reads any table as `Values`. Only text needs PyArrow.
"""
