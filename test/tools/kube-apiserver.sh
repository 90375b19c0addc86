conda kube-apiserver kubernetes-server=1.34.3
