from tripmark.commands import main

main()
