# Redis and its benchmark as two pods on one node. Each node needs smcsock and the folder:
#
#   sudo tools/dev install /opt/smcsock
#   sudo mkdir -m 1777 /run/smcsock-example
#
#   kubectl apply -f kubernetes.yaml
#   kubectl logs -f benchmark
#
# The namespace must allow hostPath volumes. Containers of one pod need no folder.

apiVersion: v1
kind: Pod
metadata:
  name: redis
  labels: {app: redis}
spec:
  containers:
    - name: redis
      image: redis:7
      command: [redis-server, --save, "", --protected-mode, "no"]
      env:
        - {name: LD_PRELOAD, value: /opt/smcsock/lib/smcsock/libsmcsock-preload.so}
        - {name: SMCSOCK_SHARED_DIR, value: /run/smcsock}
      securityContext:
        runAsUser: 1001
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: product, mountPath: /opt/smcsock, readOnly: true}
        - {name: shared, mountPath: /run/smcsock}
  volumes:
    - {name: product, hostPath: {path: /opt/smcsock, type: Directory}}
    - {name: shared, hostPath: {path: /run/smcsock-example, type: Directory}}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
---
apiVersion: v1
kind: Pod
metadata:
  name: benchmark
  labels: {app: benchmark}
spec:
  restartPolicy: Never
  # On another node, the connections would stay on TCP.
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector: {matchLabels: {app: redis}}
          topologyKey: kubernetes.io/hostname
  containers:
    - name: benchmark
      image: redis:7
      command:
        - sh
        - -c
        - until redis-cli -h redis ping; do sleep 1; done; exec redis-benchmark -h redis -q -c 8 -t get
      env:
        - {name: LD_PRELOAD, value: /opt/smcsock/lib/smcsock/libsmcsock-preload.so}
        - {name: SMCSOCK_SHARED_DIR, value: /run/smcsock}
        # At its exit, a program says how many bytes went through rings.
        - {name: SMCSOCK_SUMMARY, value: "on"}
      securityContext:
        runAsUser: 1002
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: product, mountPath: /opt/smcsock, readOnly: true}
        - {name: shared, mountPath: /run/smcsock}
  volumes:
    - {name: product, hostPath: {path: /opt/smcsock, type: Directory}}
    - {name: shared, hostPath: {path: /run/smcsock-example, type: Directory}}
