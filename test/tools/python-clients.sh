# A Python of its own, with the Kafka clients of python-clients.txt.
conda python python=3.12 pip
"${prefix:?}/bin/python" -m pip install --quiet --root-user-action ignore --only-binary :all: -r python-clients.txt
