from paceline._cli import main

raise SystemExit(main())
