"""A secret is a literal."""

import pytest

from tests.detect.rules.marks import check


@pytest.mark.parametrize(
    "marked",
    [
        'password: "«SECRET:Tarn\\"ished 9»"\n',
        'secret = "«SECRET:say \\"hi\\" now»"',
        "pwd: '«SECRET:a\\'b 1»', x: 'y', password: '«SECRET:it''s 9»'",
        'sh -c "PGPASSWORD=\\"«SECRET:abc123»\\" psql db"',
        '<db password="«SECRET:tiger»" user="scott"/>',
        "spring.datasource.password=«SECRET:tiger»\n",
        "environment:\n  POSTGRES_PASSWORD: «SECRET:postgres»\n",
        "[db]\nuser = a\npassword = «SECRET:swordfish»\n",
        'password: str = "«SECRET:hunter»"',
        'var password string = "«SECRET:hunter»"',
        'char password[] = "«SECRET:pear»";',
        'key = b"x"; secret_key = b"«SECRET:pear tree»"',
        "define('DB_PASSWORD', '«SECRET:abc def»');",
        '#define WIFI_PW "«SECRET:moths»"',
        'user.setPassword("«SECRET:lemon»"); os.getenv("DB_PASSWORD", "«SECRET:lime»")',
        '<add key="Password" value="«SECRET:pw one»" />',
        "- name: DB_PASSWORD\n  value: «SECRET:lemon»\n",
        "Server=x;Password=«SECRET:apple»;",
        'environment:\n  - "DB_PASSWORD=«SECRET:apple»"\n',
        'connect("host=db password=«SECRET:hunter22»")',
        "Set `DB_PASSWORD=«SECRET:apple9»` first",
        "DB_PASSWORD=«SECRET:it's-S3cret9»\n",
        "docker run -e 'DB_PASSWORD=«SECRET:apple9»' app",
        "PASSWORD=${DB_PASSWORD:-«SECRET:apple»}",
        "**Password:** «SECRET:hunter22»",
        "(password: «SECRET:hunter22») and User(id=1, password=«SECRET:hunter22»)",
        *(f"PASSWORD=«SECRET:{value}»" for value in ("$uperman99", "a{b}9!", "@dmin123", "correct.horse", "password1")),
        *(
            f"password: «SECRET:{value}»"
            for value in ("Pa(ss)9x", "Wint3r.is.long", "*Star99", "Secret123", "fF0d(k3F")
        ),
        *(f"password='«SECRET:{value}»'" for value in ("/Xk9Lm2Qp", "MyPassword", "Top secret garden", "50%sure9")),
        *(f"db:\n  password: «SECRET:{value}»\n" for value in ("swordfish", "Winter-maple-tree", "yNgPxxZzAieSgd")),
        "Server=x;Password=«SECRET:tiger.lily»;",
        "datadog_key = '«SECRET:9f8e7d6c5b4a3921»'",
        "unzip -P «SECRET:maple» a.zip; docker login -u a -p «SECRET:birch»",
    ],
)
def test_a_literal_is_found(marked):
    check(marked)


EXPRESSIONS = """
$password = $request->input('password');
$secret = Config::get('app.secret');
password = params[:password]
const token = await getToken();
const sessionToken = store?.value
password: req.body.password,
apiKey: process.env.API_KEY!,
let secret = &cfg.secret;
String password = dto.getPassword();
password := os.Getenv("PW")
self.password = password2
password=form.cleaned_data['password1'],
connect(credentials=r2_credentials, client_secret=util.oauth2_settings.client_secret)
q.filter_by(access_token=token_string).first()
sql = "password='" + given + "'"
print("password: " + given + "!")
def login(user, password=None):
"""
TYPES = """
def f(password: Optional[str] = None, token: bytes = b''): ...
def __init__(self, password: bytes):
fn f(password: &str, secret: Vec<u8>, api_key: [u8; 32])
password?: string;
  password: SecretStr
  password: str
accessToken?: OAuth2Token;
    credentials: EthereumWeb3Credentials
"secret": "V1SecretVolumeSource", "secrets": "List[V1ObjectReference]"
password: z.string().min(8),
password: { type: String }
"""
TEMPLATES = """
password: ${{ secrets.DB_PASSWORD }}
token: "{{ vault_token }}"
password: <%= ENV['PW'] %>
password: !Ref DBPassword
secret: "#{pw}"
password=%DB_PASS%
password=$env:PW
PASSWORD=$(cat f)
PASSWORD="$1"
password: *pw
token: `${issuer}/services/oauth2/token`,
password = f"{a}:{b}"
password: `${x}`
password: "[parameters('adminPassword')]"
password: ((db_password))
Authorization: Bearer REPLACE_WITH_TOKEN
"Authorization": "Bearer api_your_token_here"
https://user:password@proxy.example
"""
NAMES = """
const RESET_PASSWORD = 'auth/RESET_PASSWORD';
const SET_TOKEN = 'SET_TOKEN';
CHANGE_PASSWORD: 'change-password',
resetPassword: '/api/v1/users/:id/password',
API_KEY = 'X-API-Key'
UPDATE_PASSWORD = '[Auth] Update Password'
REFRESH_TOKEN = 'auth/refreshToken'
"openai_api_key": "AZURE_OPENAI_API_KEY",
private_key: /etc/ssl/server.key
secretName: shop-tls-2026
  secret: shop-tls
existingSecret: pg-auth-1
Acme.Core, PublicKeyToken=7c1d09b44aa4f1b8
give it with the --password option
find / -name mysql -print
forgotPassword: '¿Olvidaste tu contraseña?',
confirmPassword: 'Confirmar contraseña',
"""


@pytest.mark.parametrize("line", [line for line in (EXPRESSIONS + TYPES + TEMPLATES + NAMES).split("\n") if line])
def test_what_only_names_or_fetches_a_secret_stays(line):
    check(line + "\n")


@pytest.mark.parametrize(
    "caption",
    [
        *("API Key", "Client secret", "Contraseña", "Mot de passe", "Neues Passwort", "Lösenord", "Пароль"),
        *("API-Schlüssel", "Clé API", "Clave de API"),
        *("パスワード", "비밀번호", "请输入密码", "Enter your password", "Passwords do not match"),
        *("Must be at least 8 characters", "That did not work out."),
    ],
)
def test_a_caption_stays(caption):
    check(caption, "password")


@pytest.mark.parametrize(
    "marked",
    [
        "Device code: «SECRET:KQTR-PLWN»",
        "Ihr Gerätecode lautet «SECRET:KQTR-PLWN».",
        "Your backup codes:\n1. «SECRET:8f2k-9x1m»\n2. «SECRET:7h3j-2p9q»\nKeep them safe",
        "Recovery codes: «SECRET:ABCDE-FGHIJ», «SECRET:KLMNO-PQRST»",
        "the pairing code is «SECRET:318 442», verification code: «SECRET:7KQ2XW»",
        "go to https://example.com/login/device and enter «SECRET:WDJB-MJHT»",
        "open https://example.com/devicelogin and enter the code «SECRET:F7KQ2XW9P» to sign in",
        {"user_code": "«SECRET:WDJB-MJHT»", "backup_codes": ["«SECRET:88412290»"], "device_code": "TH-2041"},
        "promo code SAVE-2026, error code 404123, status code ABCD-EFGH",
    ],
)
def test_one_time_codes(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        "db1:5432:*:postgres:«SECRET:marmalade»\n",
        "machine api.example.org\n  login deploy\n  password «SECRET:marmalade»\n",
        "port 6379\nrequirepass «SECRET:marmalade»\n",
        "app:«SECRET:marm@lade»@tcp(db:3306)/shop",
        "jdbc:oracle:thin:app/«SECRET:marmalade»@db:1521/x",
        "Server=db;UID=app;PWD={«SECRET:mar;malade»};",
        "requests.get(url, auth=('admin', '«SECRET:marmalade»'))",
        "echo «SECRET:marmalade» | sudo -S apt update",
        "echo 'deploy:«SECRET:marmalade»' | chpasswd",
        "echo -n '«SECRET:marmalade»' | docker login -u ci --password-stdin",
        "podman login -u ci -p «SECRET:marmalade» registry.example.org",
        "htpasswd -cb .htpasswd admin «SECRET:marmalade»",
        "openssl enc -pass pass:«SECRET:marmalade» -in a",
        "keytool -list -storepass «SECRET:marmalade»",
        "ldapsearch -x -D cn=admin -w «SECRET:marmalade» -b dc=x",
        "sqlcmd -S db -U sa -P '«SECRET:marmalade»'",
        "sqlplus -S app/«SECRET:marmalade»@orcl",
        "mongodump -u admin -p «SECRET:marmalade»",
        "mosquitto_pub -u dev -P «SECRET:marmalade» -t a",
        "smbclient //nas/share -U ops%«SECRET:marmalade»",
        "gh secret set DEPLOY --body '«SECRET:marmalade»'",
        "7z a -p«SECRET:marmalade» out.7z dir",
        "unzip -P «SECRET:marmalade» a.zip",
        "docker run --name mongo -p 27017:27017 mongo",
        "docker run --name shop-mysql -p3306:3306 mysql",
        'echo "$REGISTRY_TOKEN" | docker login -u ci --password-stdin',
        "echo marmalade | sudo tee jams.txt",
        "requests.get(url, auth=('user', 'pass'))",
        'f"Server={host};UID={user};PWD={settings.password};"',
        'fmt.Sprintf("%s:%s@tcp(%s)/shop", user, password, host)',
        "link({\n  secret_key : cst.SECRET_KEY || flags.secret,\n  public_key : cst.PUBLIC_KEY || flags.public,\n",
        "class Login:\n    secret_key: str | None\n    session_token: str | None = field(repr=False)\n",
        "class Tls:\n    file: Secret | None\n    sds: SDS | None\n",
        {"cv2": "«SECRET:615»"},
        "host=db user=app password=«SECRET:walnut» dbname=shop",
        "connect(host=db, user=app, password=given, dbname=shop)",
        "     1\tdb:\n     2\t  password: «SECRET:walnut»\n     3\t  port: 5\n",
        "11→host=db\n12→password=«SECRET:walnut»\n",
        "config/app.yml:12:  password: «SECRET:walnut»\n",
        "+password=«SECRET:walnut»\n",
        "    12\t    password: SecretStr\n    13\t    user.password = given\n",
    ],
)
def test_a_password_is_known_by_its_place(marked):
    check(marked)


@pytest.mark.parametrize("key", ["pw=[SECRET_77675457]", "<SECRET_1>", "[SECRET_3F9A1B2C]"])
def test_a_placeholder_in_a_key_is_no_label(gateway, key):
    sent = gateway.redact("t", {key: "walnut", "<EMAIL_1> password": "pecan"}).arguments
    assert sent[key] == "walnut"
    assert sent["<EMAIL_1> password"].startswith("<SECRET_")
