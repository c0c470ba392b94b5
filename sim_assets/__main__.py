from sim_assets.cli.main import main

main()
