from viewlearn.cli import main

raise SystemExit(main())
