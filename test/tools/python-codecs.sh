# A Python of its own, with kafka-python and the libraries that it needs for each codec.
conda python python=3.12 pip
"${prefix:?}/bin/python" -m pip install --quiet --root-user-action ignore --only-binary :all: -r python-codecs.txt
