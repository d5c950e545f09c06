from fuselet.cli import main

main()
