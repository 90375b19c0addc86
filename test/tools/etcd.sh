conda etcd etcd=3.4.16
