# For Kubernetes 1.30 or later, and a Postgres of your own. Set the image, then:
#   kubectl create secret generic postgate --from-file=database-url --from-file=http-token
#   kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: postgate
data:
  postgate.yaml: |
    database_url_file: /run/secrets/postgate/database-url
    http:
      token_file: /run/secrets/postgate/http-token
      allowed_hosts: [postgate]
    channels:
      web:
        platform: web
    agents:
      main:
        kind: demo
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: postgate
spec:
  replicas: 2
  minReadySeconds: 5
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: postgate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: postgate
    spec:
      terminationGracePeriodSeconds: 40 # preStop + shutdown_grace_s + 15
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add variables named POSTGATE_...
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: postgate
          image: postgate:0.1.0
          args: [run]
          ports:
            - name: http
              containerPort: 8470
          lifecycle:
            # Webhooks are refused from SIGTERM on, so the Service gets time to route elsewhere.
            preStop:
              sleep:
                seconds: 5
          # HTTP opens once the schema is up to date.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # One channel that is down must not take the others' webhooks out of the Service.
          readinessProbe:
            httpGet: {path: "/readyz?exclude=channels", port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/postgate, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/postgate, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: postgate}
        - name: secrets
          secret: {secretName: postgate, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: postgate
  labels:
    app.kubernetes.io/name: postgate
spec:
  selector:
    app.kubernetes.io/name: postgate
  ports:
    - name: http
      port: 8470
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: postgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: postgate
