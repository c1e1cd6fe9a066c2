ext:
	flock .venv/ext.lock .venv/bin/python setup.py -q build_ext --inplace
