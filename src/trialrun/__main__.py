from trialrun._cli.main import main

main()
