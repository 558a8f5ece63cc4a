from knotsmith.cli import main

raise SystemExit(main())
